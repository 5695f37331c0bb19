//! Reads and writes OAuth token requests, and answers them where no provider is asked.

use bytes::Bytes;
use http::{Response, StatusCode};
use runpen_proxy::{Body, full, is_same_placeholder};
use runpen_secrets::{Secret, is_placeholder};
use serde_json::{Value, json};

use crate::traffic::body::response_with;

/// The body of a request to a token endpoint.
pub struct TokenRequest {
    /// Always an object.
    fields: Value,
    encoding: Encoding,
}

#[derive(PartialEq)]
enum Encoding {
    Json,
    Form,
}

/// What a token request asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum GrantType {
    /// New tokens for a login that the agent has a placeholder of.
    Refresh,
    /// The first tokens of a new login.
    AuthorizationCode,
}

impl TokenRequest {
    pub fn parse(body: &[u8]) -> Self {
        if let Ok(fields @ Value::Object(_)) = serde_json::from_slice(body) {
            return Self { fields, encoding: Encoding::Json };
        }
        let pairs = form_urlencoded::parse(body);
        let fields = pairs.map(|(name, value)| (name.into_owned(), json!(value))).collect();
        Self { fields: Value::Object(fields), encoding: Encoding::Form }
    }

    /// Returns `None` for any other request, such as a refresh with a token of the client's own.
    pub fn grant_type(&self) -> Option<GrantType> {
        match self.fields["grant_type"].as_str()? {
            "refresh_token" if is_placeholder(self.refresh_token()?) => Some(GrantType::Refresh),
            "authorization_code" => Some(GrantType::AuthorizationCode),
            _ => None,
        }
    }

    /// Whether the request shows this placeholder as its refresh token.
    pub fn refreshes(&self, placeholder: &str) -> bool {
        self.refresh_token().is_some_and(|token| is_same_placeholder(token, placeholder))
    }

    fn refresh_token(&self) -> Option<&str> {
        self.fields["refresh_token"].as_str()
    }

    pub fn set_refresh_token(&mut self, token: &Secret) {
        self.fields["refresh_token"] = token.expose().into();
    }

    /// Gives `grant` an identity token if the client needs one. OpenCode 2, which sends a form,
    /// keeps no identity token but fails on a reply without one.
    pub fn add_identity_to(&self, grant: &mut Value) {
        if self.encoding == Encoding::Form && grant["id_token"].is_null() {
            grant["id_token"] = grant["access_token"].clone();
        }
    }

    /// The body, in the encoding that it came in.
    pub fn encode(&self) -> String {
        if self.encoding == Encoding::Json {
            return self.fields.to_string();
        }
        let fields = self.fields.as_object().into_iter().flatten();
        let pairs = fields.filter_map(|(name, value)| Some((name, value.as_str()?)));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}

pub fn json_response(status: StatusCode, body: impl Into<Bytes>) -> Response<Body> {
    response_with(status, "application/json", full(body))
}

/// Answers a refresh with a placeholder. A replay needs no real token, and a cloud's is put in only
/// when a model is called.
pub fn offline_grant(body: &[u8]) -> Option<Response<Body>> {
    let request = TokenRequest::parse(body);
    if request.grant_type()? != GrantType::Refresh {
        return None;
    }
    let refresh = request.refresh_token()?;
    let access = refresh.replace("-ort01-", "-oat01-").replace("refresh", "access");
    let mut grant = json!({
        "access_token": format!("{access}1"),
        "refresh_token": refresh,
        "token_type": "Bearer",
        "expires_in": 86_400,
        "scope": request.fields["scope"].as_str().unwrap_or_default(),
    });
    request.add_identity_to(&mut grant);
    Some(json_response(StatusCode::OK, grant.to_string()))
}
