//! What each route answers.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracemill_sim::engine::EngineConfig;
use tracemill_sim::{Config, Counting, Counts, Server, Timing};

use crate::client::{CHAT, Client, chat, eventually, post_bytes, unpaced};

const TEXT: &str = "/v1/completions";

fn with_engine(engine: EngineConfig) -> Config {
    Config { timing: Timing::Engine(EngineConfig { step: Duration::from_millis(1), ..engine }), ..Config::default() }
}

fn both_timings() -> [Config; 2] {
    [with_engine(EngineConfig::default()), unpaced()]
}

fn cached_tokens(client: &mut Client, body: &Value) -> u64 {
    client.post(CHAT, body).usage().unwrap()["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap()
}

#[test]
fn a_chat_stream_has_the_shape_of_vllms() {
    for config in both_timings() {
        let server = Server::start(config).unwrap();
        let response = Client::to(&server).post(CHAT, &chat(&"word".repeat(1000), 5));
        assert!(response.head.contains("Content-Type: text/event-stream"));
        let events = response.events();
        let [role, .., last_text, usage, done] = &events[..] else { panic!("{events:?}") };
        assert_eq!(role["choices"][0]["delta"], json!({"role": "assistant", "content": ""}));
        assert_eq!((&role["object"], &role["model"]), (&json!("chat.completion.chunk"), &json!("sim")));
        assert_eq!(last_text["choices"][0]["finish_reason"], "length");
        assert_eq!(usage["choices"], json!([]));
        assert_eq!(
            ["prompt_tokens", "completion_tokens", "total_tokens"].map(|key| &usage["usage"][key]),
            [1000, 5, 1005]
        );
        assert_eq!(done, "[DONE]");
        assert_eq!(response.chunk_tokens().iter().sum::<usize>(), 5);
        let expected = Counts {
            requests: 1,
            completed: 1,
            prompt_tokens: 1000,
            output_tokens: 5,
            connections: 1,
            ..Counts::default()
        };
        assert_eq!(server.stop(), expected);
    }
}

#[test]
fn both_routes_take_each_form_of_prompt_streamed_or_not() {
    for config in both_timings() {
        let server = Server::start(config).unwrap();
        let mut client = Client::to(&server);
        for prompt in [json!("twelve bytes"), json!(["twelve bytes"]), json!([7, 8, 9]), json!([[7, 8, 9]])] {
            let whole = client.post(TEXT, &json!({"prompt": prompt, "max_tokens": 2, "logprobs": null})).json();
            assert_eq!(
                (&whole["choices"][0]["text"], &whole["usage"]["prompt_tokens"]),
                (&json!(" sim sim"), &json!(3))
            );
            let stream = client.post(TEXT, &json!({"prompt": prompt, "max_tokens": 2, "stream": true}));
            assert_eq!((stream.chunk_tokens().iter().sum(), stream.usage()), (2, None), "usage was not asked for");
        }
        let messages =
            json!([{"role": "assistant", "content": null, "tool_calls": []}, {"role": "user", "content": "12345678"}]);
        let whole = client.post(CHAT, &json!({"messages": messages})).json();
        assert_eq!(whole["choices"][0]["message"], json!({"role": "assistant", "content": " sim".repeat(16)}));
        assert_eq!(
            (&whole["choices"][0]["finish_reason"], &whole["usage"]["prompt_tokens"]),
            (&json!("stop"), &json!(2))
        );
    }
}

#[test]
fn the_cache_follows_shared_text_and_the_metrics_add_up() {
    let server = Server::start(with_engine(EngineConfig::default())).unwrap();
    let mut client = Client::to(&server);
    let text: String = (1000..2000).map(|number| number.to_string()).collect();
    let mut as_system = chat(&text, 2);
    as_system["messages"][0]["role"] = "system".into();
    let bodies = [
        chat(&text, 2),
        chat(&text.repeat(2), 2),
        chat(&text.replace("1500", "....."), 2),
        chat(&format!("{}more", &text[4..]), 2),
        as_system,
    ];
    assert_eq!(bodies.map(|body| cached_tokens(&mut client, &body)), [0, 960, 448, 0, 0]);

    for (name, label, value) in [
        ("vllm:prompt_tokens_total", "", 6000.0),
        ("vllm:generation_tokens_total", "", 10.0),
        ("vllm:prefix_cache_queries_total", "", 6000.0),
        ("vllm:prefix_cache_hits_total", "", 1408.0),
        ("vllm:prompt_tokens_by_source_total", "local_cache_hit", 1408.0),
        ("vllm:prompt_tokens_by_source_total", "local_compute", 4592.0),
        ("vllm:request_success_total", "length", 5.0),
        ("vllm:time_to_first_token_seconds_bucket", "+Inf", 5.0),
        ("vllm:kv_cache_usage_perc", "", 0.0),
        ("tracemill:simulated", "", 1.0),
    ] {
        assert_eq!(client.metric(name, label), value, "{name}");
    }
    assert_eq!(server.stop().cached_tokens, 1408);
}

#[test]
fn exact_counting_tokenizes_the_unescaped_text() {
    let by_line = |text: &str| Ok(text.lines().map(|line| line.len() as u32).collect());
    for config in both_timings() {
        let has_cache = matches!(config.timing, Timing::Engine(_));
        let server = Server::start(Config { counting: Counting::Exact(Arc::new(by_line)), ..config }).unwrap();
        let [_, again] =
            [(); 2].map(|()| Client::to(&server).post(CHAT, &chat(&"a line\n".repeat(128), 1)).usage().unwrap());
        assert_eq!(again["prompt_tokens"], 128);
        assert_eq!(again.pointer("/prompt_tokens_details/cached_tokens"), has_cache.then_some(&json!(64)));
    }
}

#[test]
fn a_client_that_leaves_frees_its_place_in_the_engine() {
    let server = Server::start(with_engine(EngineConfig { max_running: 1, ..EngineConfig::default() })).unwrap();
    let [mut long, mut queued, mut watcher] = [(); 3].map(|()| Client::to(&server));
    long.send(&post_bytes(CHAT, "", &chat("text", 999_999))).read_until(" sim");
    queued.send(&post_bytes(CHAT, "", &chat("text", 3)));
    eventually("a request waits", || watcher.metric("vllm:num_requests_waiting", "") == 1.0);
    assert_eq!(watcher.metric("vllm:num_requests_running", ""), 1.0);
    assert_eq!(watcher.metric("vllm:kv_cache_usage_perc", ""), 0.125);
    drop(long);
    assert_eq!(queued.response().usage().unwrap()["completion_tokens"], 3);
    watcher.send(&post_bytes(CHAT, "", &chat("text", 999_999))).read_until(" sim");
    let counts = server.stop();
    assert_eq!((counts.requests, counts.completed, counts.disconnected, counts.unfinished), (3, 1, 1, 1));
}

#[test]
fn the_context_limit_is_the_smaller_of_the_models_and_the_caches() {
    let small_cache = with_engine(EngineConfig { cache_tokens: 130, ..EngineConfig::default() });
    for config in [small_cache, Config { max_model_len: 128, ..unpaced() }] {
        let server = Server::start(config).unwrap();
        let mut client = Client::to(&server);
        assert_eq!(client.get("/v1/models").json()["data"][0]["max_model_len"], 128);
        assert_eq!(client.post(CHAT, &chat(&"word".repeat(126), 2)).status, 200);
        for (prompt_tokens, limit) in [(126, 3), (500, 1), (1, u32::MAX)] {
            let response = client.post(CHAT, &chat(&"word".repeat(prompt_tokens), limit));
            assert_eq!((response.status, &response.json()["error"]["type"]), (400, &json!("BadRequestError")));
            assert!(response.message().starts_with("This model's maximum context length is 128 tokens."));
        }
        let unlimited = client.post(TEXT, &json!({"prompt": "word".repeat(125)})).json();
        assert_eq!(unlimited["usage"]["total_tokens"], 128);
        assert_eq!(server.stop().overflowed, 3);
    }
}

#[test]
fn the_key_guards_the_v1_routes_only() {
    let server = Server::start(Config { api_key: Some("secret".to_owned()), ..unpaced() }).unwrap();
    let mut client = Client::to(&server);
    assert_eq!(["/health", "/metrics", "/v1/models"].map(|path| client.get(path).status), [200, 200, 401]);
    let headers =
        ["", "Authorization: Bearer other\r\n", "Authorization: secret\r\n", "authorization: Bearer secret\r\n"];
    let statuses = headers.map(|header| client.send(&post_bytes(CHAT, header, &chat("text", 1))).response().status);
    assert_eq!(statuses, [401, 401, 401, 200]);
}

#[test]
fn odd_model_names_stay_text() {
    let name = "org/\"odd\"\\\nmodel";
    let server = Server::start(Config { models: vec![name.to_owned(), "second".to_owned()], ..unpaced() }).unwrap();
    let mut client = Client::to(&server);
    assert_eq!(client.get("/v1/models").json()["data"][0]["id"], name);
    for model in [name, "second"] {
        assert_eq!(client.post(TEXT, &json!({"prompt": "", "model": model})).json()["model"], model);
    }
    assert_eq!(client.metric("vllm:prompt_tokens_total", r#"model_name="org/\"odd\"\\\nmodel""#), 2.0);
}

#[test]
fn a_bad_request_is_refused_with_its_cause_and_the_connection_lives_on() {
    for config in both_timings() {
        let server = Server::start(config).unwrap();
        let mut client = Client::to(&server);
        let deep = format!(r#"{{"prompt":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        for (path, body, status, cause) in [
            (TEXT, r#"{"prompt":"a","model":"other"}"#, 404, "The model `other` does not exist"),
            (TEXT, r#"{"prompt":"a""#, 400, "EOF while parsing"),
            (TEXT, "", 400, "EOF while parsing"),
            (TEXT, r#"{"prompt":["a","b"]}"#, 400, "several requests"),
            (TEXT, r#"{"prompt":7}"#, 400, "not a string"),
            (TEXT, &deep, 400, "not a string"),
            (TEXT, r#"{"prompt":"a","max_tokens":0}"#, 400, "at least 1"),
            (TEXT, r#"{"prompt":"a","max_tokens":1.5}"#, 400, "whole number"),
            (TEXT, r#"{"prompt":"a","n":2}"#, 400, "`n` must be 1"),
            (CHAT, r#"{"prompt":"a"}"#, 400, "`messages` is missing"),
            (CHAT, r#"{"messages":[{"content":"a"}]}"#, 400, "missing field `role`"),
            ("/v1/embeddings", "{}", 404, "serves /v1/chat/completions"),
            ("/health", "{}", 405, "takes GET"),
        ] {
            let response = client.post(path, &body);
            assert!(response.status == status && response.message().contains(cause), "{cause}: {response:?}");
        }
        assert_eq!(client.get(CHAT).status, 405);
        let counts = server.stop();
        assert_eq!((counts.requests, counts.refused), (11, 11));
    }
}

#[test]
fn bad_http_names_the_limit_or_cause_and_ends_the_connection() {
    let server = Server::start(unpaced()).unwrap();
    let long_head = format!("GET /health HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(1 << 20));
    for (bytes, status, cause) in [
        ("\x16\x03\x01 a TLS hello", 400, "not plain HTTP"),
        ("POST /v1/completions HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400, "not a number"),
        ("POST /v1/completions HTTP/1.1\r\nContent-Length: 67108865\r\n\r\n{", 413, "64 MiB"),
        ("POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", 411, "send Content-Length"),
        (&long_head, 431, "64 KiB"),
    ] {
        let mut client = Client::to(&server);
        let response = client.send(bytes).response();
        assert!(response.status == status && response.message().contains(cause), "{cause}: {response:?}");
        assert_eq!(client.rest(), "");
    }
}

#[test]
fn pipelining_continue_head_and_closing_follow_http() {
    for config in both_timings() {
        let server = Server::start(config).unwrap();
        let mut client = Client::to(&server);
        client.send(&[3, 1, 2].map(|tokens| post_bytes(CHAT, "", &chat("text", tokens))).concat());
        assert_eq!([(); 3].map(|()| client.response().chunk_tokens().iter().sum::<usize>()), [3, 1, 2]);

        let request = post_bytes(CHAT, "Expect: 100-continue\r\n", &chat("text", 1));
        let (head, body) = request.split_at(request.find('{').unwrap());
        assert_eq!([head, body].map(|part| client.send(part).response().status), [100, 200]);

        let head_only = client.send("HEAD /metrics HTTP/1.1\r\nConnection: close\r\n\r\n").rest();
        assert!(
            head_only.starts_with("HTTP/1.1 200") && head_only.ends_with("Connection: close\r\n\r\n"),
            "{head_only}"
        );
        let legacy = Client::to(&server).send(&post_bytes(CHAT, "", &chat("text", 1)).replace("1.1", "1.0")).rest();
        assert!(legacy.contains("\r\n\r\ndata: {") && legacy.ends_with("}\n\ndata: [DONE]\n\n"), "{legacy}");
    }
}

#[test]
fn dropping_the_server_closes_its_connections() {
    let server = Server::start(unpaced()).unwrap();
    assert!(server.url().starts_with("http://127.0.0.1:"));
    let mut client = Client::to(&server);
    assert_eq!(client.get("/health").status, 200);
    drop(server);
    assert_eq!(client.rest(), "");
}
