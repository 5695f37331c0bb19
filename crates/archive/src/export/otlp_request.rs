//! The settings of a request to a model, as OpenTelemetry's `gen_ai.request` attributes.

use runpen_dialect::bedrock_path;
use runpen_matching::continued_answer;
use serde_json::Value;

const MAX_TOKENS: &[&str] = &[
    "/max_tokens",
    "/max_completion_tokens",
    "/max_output_tokens",
    "/maxOutputTokens",
    "/maxTokens",
];
const REASONING_LEVEL: &[&str] = &[
    "/reasoning_effort",
    "/reasoning/effort",
    "/output_config/effort",
    "/thinkingConfig/thinkingLevel",
];

/// The attributes of a request in any dialect. A setting that the request lacks is null.
pub fn request_attributes(url: &str, body: &Value) -> [(&'static str, Value); 6] {
    // Gemini, with or without its envelope, and Converse keep their settings in a field.
    let places = [
        body,
        &body["generationConfig"],
        &body["request"]["generationConfig"],
        &body["inferenceConfig"],
    ];
    let setting = |pointers: &[&str]| {
        let mut found = places.iter().flat_map(|place| pointers.iter().map(|to| place.pointer(to)));
        found.find_map(|value| value.filter(|value| !value.is_null())).unwrap_or(&Value::Null)
    };
    let path = url.split('?').next().unwrap_or_default();
    let is_streamed = body["stream"] == true
        || path.ends_with(":streamGenerateContent")
        || bedrock_path::is_streamed(path);
    [
        ("gen_ai.request.stream", is_streamed.then_some(true).into()),
        ("gen_ai.request.max_tokens", setting(MAX_TOKENS).as_i64().into()),
        ("gen_ai.request.temperature", setting(&["/temperature"]).as_f64().into()),
        ("gen_ai.request.top_p", setting(&["/top_p", "/topP"]).as_f64().into()),
        ("gen_ai.request.reasoning.level", setting(REASONING_LEVEL).as_str().into()),
        ("gen_ai.request.previous_response.id", continued_answer(body).into()),
    ]
}

#[test]
fn each_dialects_settings_are_found() {
    use serde_json::json;

    for (url, body, expected) in [
        (
            "https://a/v1/messages",
            json!({"stream": true, "max_tokens": 9, "temperature": 1, "output_config": {"effort": "low"}}),
            json!([true, 9, 1.0, null, "low", null]),
        ),
        (
            "https://a/v1/responses",
            json!({"max_output_tokens": 9, "reasoning": {"effort": "high"}, "previous_response_id": "r"}),
            json!([null, 9, null, null, "high", "r"]),
        ),
        (
            "https://a/v1internal:streamGenerateContent?alt=sse",
            json!({"request": {"generationConfig": {"maxOutputTokens": 9, "topP": 0.5}}}),
            json!([true, 9, null, 0.5, null, null]),
        ),
        (
            "https://a/model/m/converse-stream",
            json!({"inferenceConfig": {"maxTokens": 9, "temperature": "hot"}}),
            json!([true, 9, null, null, null, null]),
        ),
    ] {
        let values = request_attributes(url, &body).map(|(_, value)| value);
        assert_eq!(json!(values), expected, "{url}");
    }
}
