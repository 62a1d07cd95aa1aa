//! Infinity's own HTTP client sends no token, so a runtime that calls flowRS supplies this one.

use async_trait::async_trait;
use rap_client::http::HttpClient;

#[derive(Clone)]
pub struct WithToken {
    client: reqwest::Client,
    token: String,
}

impl WithToken {
    pub fn new(token: String) -> reqwest::Result<Self> {
        let client = reqwest::Client::builder().no_proxy().build()?;
        Ok(Self { client, token })
    }
}

#[async_trait]
impl HttpClient for WithToken {
    type Error = reqwest::Error;

    async fn post(&self, url: &str, body: &str) -> reqwest::Result<u16> {
        let request = self.client.post(url).bearer_auth(&self.token);
        let json = request.header("content-type", "application/json");
        Ok(json.body(body.to_owned()).send().await?.status().as_u16())
    }

    async fn get(&self, url: &str) -> reqwest::Result<(u16, Vec<u8>)> {
        let answer = self.client.get(url).bearer_auth(&self.token).send().await?;
        Ok((answer.status().as_u16(), answer.bytes().await?.into()))
    }
}
