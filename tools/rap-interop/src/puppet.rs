//! A model and an observer that hand everything to the scenario, as JSON lines on standard output.

use std::sync::Arc;

use async_trait::async_trait;
use infinity_agent_core::system::{AgentEvent, ThreadObserver};
use infinity_provider_protocol::CompletionModel;
use infinity_provider_protocol::completion::{
    CompletionError, CompletionRequest, FinalResponse, ModelStream, StreamChunk,
};
use rap_protocol::ThreadId;
use serde_json::json;
use tokio::sync::{Mutex, mpsc};

#[derive(Clone)]
pub struct Puppet(pub Arc<Mutex<mpsc::UnboundedReceiver<StreamChunk>>>);

#[async_trait]
impl CompletionModel for Puppet {
    async fn stream(&self, request: CompletionRequest) -> Result<ModelStream, CompletionError> {
        println!("{}", json!({ "asked": request }));
        let reply = self.0.lock().await.recv().await;
        let chunks = reply
            .into_iter()
            .chain([StreamChunk::Final(FinalResponse::default())]);
        Ok(Box::pin(futures_util::stream::iter(chunks.map(Ok))))
    }
}

pub struct Display;

#[async_trait(?Send)]
impl ThreadObserver for Display {
    type SubscribeRequest = ();

    fn on_event(&self, _: &ThreadId<str>, event: &AgentEvent) {
        if let AgentEvent::ToolResult { segments } = event {
            println!("{}", json!({ "displayed": segments }));
        }
    }
}
