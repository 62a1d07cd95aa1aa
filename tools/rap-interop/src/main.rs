//! Infinity's agent core, connected to flowRS and steered by JSON lines on standard input.

mod puppet;
mod with_token;

use std::sync::Arc;

use infinity_agent_core::stores::{InMemoryConversationStore, InMemoryStateStore};
use infinity_agent_core::system::local::ChannelSender;
use infinity_agent_core::system::{AgentSystemBuilder, StaticModel};
use infinity_agent_core::tools::Tool;
use infinity_agent_core::tools::rap_tool::RapTool;
use infinity_provider_protocol::{ModelEntry, SingleModelProvider};
use infinity_rap_bridge::{BoxError, RapCallbackBridge};
use rap_client::http::InMemoryToolsetCache;
use rap_client::notifier::RapNotifier;
use rap_client::toolset_loader::ToolsetLoader;
use rap_protocol::ThreadId;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, mpsc};

use puppet::{Display, Puppet};
use with_token::WithToken;

type Tools = Vec<Box<dyn Tool<ChannelSender>>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    tokio::task::LocalSet::new().run_until(run()).await
}

async fn run() -> Result<(), BoxError> {
    let servers = vec![std::env::var("RAP_URL")?];
    let http = WithToken::new(std::env::var("RAP_TOKEN")?)?;
    let thread = ThreadId::from("interop");

    // flowRS calls back only to a listed origin, so the port cannot be left to chance.
    let port: u16 = std::env::var("CALLBACK_PORT")?.parse()?;
    let bridge = RapCallbackBridge::from_listener(TcpListener::bind(("127.0.0.1", port)).await?)?;

    let loader = ToolsetLoader::new(http.clone(), InMemoryToolsetCache::new());
    let mut tools = Tools::new();
    for toolset in loader.load_toolsets(&servers, &thread).await? {
        for definition in toolset.manifest.tools {
            tools.push(Box::new(RapTool {
                descriptor: definition.into(),
                endpoint: toolset.manifest.endpoint.clone(),
                http_client: http.clone(),
                callback_url: Some(bridge.callback_url().to_owned()),
            }));
        }
    }

    let (replies, for_the_model) = mpsc::unbounded_channel();
    let notifier = RapNotifier::new(servers, http);
    let system = AgentSystemBuilder::new_local(
        InMemoryConversationStore::new(),
        InMemoryStateStore::new(),
        model_of(Puppet(Arc::new(Mutex::new(for_the_model)))),
    )
    .tools(tools)
    .rap_notifier(notifier.clone())
    .start_with_observer(|_| Display);
    let _callbacks = bridge.serve_into(system.sender());

    let mut commands = standard_input();
    while let Some(line) = commands.recv().await {
        let mut command: Value = serde_json::from_str(&line)?;
        match command["do"].as_str() {
            Some("say") => system.send_user_text(&thread, "Go on.").await,
            Some("reply") => replies.send(serde_json::from_value(command["with"].take())?)?,
            Some("close") => notifier.notify_thread_closed(&thread).await,
            _ => return Err(format!("no such command: {line}").into()),
        }
    }
    Ok(())
}

fn model_of(puppet: Puppet) -> StaticModel {
    let entry = ModelEntry {
        model_id: "puppet".into(),
        display_name: "puppet".into(),
        context_window: 1_000_000,
        max_output_tokens: None,
        supports_image_input: false,
    };
    let provider = SingleModelProvider::new(entry.clone(), puppet);
    StaticModel::from_entry(Arc::new(provider), &entry)
}

fn standard_input() -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let mut read = std::io::stdin().lines().map_while(Result::ok);
        read.try_for_each(|line| sender.send(line))
    });
    lines
}
