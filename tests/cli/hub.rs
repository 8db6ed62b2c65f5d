//! Downloads, from a stand-in for Hugging Face on the loopback address.

use crate::bench::Bench;
use crate::checkpoints::{decoder, llama_tensors};
use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

const COMMIT: &str = "0123abcd";
const RUN: &str =
    "run --cap 1GiB --device cpu --param sequence_length=2 --param new_tokens=1 --model";

#[derive(Default)]
struct Hub {
    files: HashMap<&'static str, Vec<u8>>,
    token: Option<&'static str>,
    /// The next answer with the weights ends after this many bytes.
    cut_at: Option<usize>,
    /// The next answers, before any other: each a status, and any header.
    busy: Vec<&'static str>,
    /// File names, with `+OFFSET` for a range.
    served: Vec<String>,
}

impl Hub {
    fn answer(&mut self, mut stream: TcpStream) {
        let head: Vec<_> = BufReader::new(&stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        if let Some(answer) = self.busy.pop() {
            return write!(stream, "HTTP/1.1 {answer}\r\nConnection: close\r\n\r\n").unwrap();
        }
        let header = |prefix: &str| {
            head.iter().find_map(|line| Some(line.to_lowercase().strip_prefix(prefix)?.to_owned()))
        };
        let path = head[0].split(' ').nth(1).unwrap();
        let name = path.strip_prefix(&format!("/team/tiny/resolve/{COMMIT}/")).unwrap_or(path);
        let offset =
            header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
        let revision = format!(r#"{{"sha": "{COMMIT}"}}"#);
        let (status, body): (_, &[u8]) = match self.files.get(name) {
            _ if self.token.is_some()
                && header("authorization: bearer ").as_deref() != self.token =>
            {
                (401, b"")
            }
            _ if path == "/api/models/team/tiny/revision/main" => (200, revision.as_bytes()),
            None => (404, b""),
            Some(bytes) => {
                self.served.push(if offset > 0 { format!("{name}+{offset}") } else { name.into() });
                (if offset > 0 { 206 } else { 200 }, &bytes[offset..])
            }
        };
        let sent = self.cut_at.take_if(|_| name == "model.safetensors").unwrap_or(body.len());
        // A client that only wants the size hangs up early.
        let _ = write!(
            stream,
            "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        let _ = stream.write_all(&body[..sent]);
    }
}

fn bench_with_hub() -> (Bench, Arc<Mutex<Hub>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let bench =
        Bench::new().with("HF_ENDPOINT", format!("http://{}/", listener.local_addr().unwrap()));
    bench.write_tensors("weights", &llama_tensors());
    bench.write_gguf("quantised", "llama");
    let files = HashMap::from([
        ("config.json", decoder("llama").to_string().into_bytes()),
        ("model.safetensors", fs::read(bench.path("weights")).unwrap()),
        ("q4.gguf", fs::read(bench.path("quantised")).unwrap()),
    ]);
    let hub = Arc::new(Mutex::new(Hub { files, ..Hub::default() }));
    let server = hub.clone();
    std::thread::spawn(move || {
        listener.incoming().for_each(|stream| server.lock().unwrap().answer(stream.unwrap()))
    });
    (bench.with("HF_HUB_OFFLINE", "0").with("NO_PROXY", "127.0.0.1"), hub)
}

#[test]
fn only_the_config_is_downloaded_unless_real_weights_are_asked_for_and_each_file_once() {
    let (bench, hub) = bench_with_hub();
    let summary = bench.find(
        "--device cpu --repeats 1 --model team/tiny --param sequence_length=2,3 --param \
         new_tokens=1",
    );
    assert!(summary.text("settings").ends_with("weights=random"));
    assert_eq!(hub.lock().unwrap().served, ["config.json"]);

    let real = format!("{RUN} team/tiny --param weights=real");
    bench.minvram(&real).expect(0, "downloading model.safetensors of team/tiny (10.");
    bench.minvram(&real).expect(0, "passed");
    bench.minvram(&format!("{RUN} team/tiny/q4.gguf")).expect(0, "passed");
    assert_eq!(hub.lock().unwrap().served, ["config.json", "model.safetensors", "q4.gguf"]);

    let cached = bench.path("huggingface/hub/models--team--tiny");
    assert_eq!(fs::read_to_string(cached.join("refs/main")).unwrap(), COMMIT);
    assert_eq!(fs::read_dir(cached.join("snapshots").join(COMMIT)).unwrap().count(), 3);
    bench.with("HF_HUB_OFFLINE", "1").minvram(&real).expect(0, "passed");
}

#[test]
fn a_broken_download_is_never_used_and_goes_on_where_it_stopped() {
    let (bench, hub) = bench_with_hub();
    hub.lock().unwrap().cut_at = Some(1000);
    let real = format!("{RUN} team/tiny --param weights=real");
    bench.minvram(&real).expect(125, "stopped part way");
    bench.minvram(&real).expect(0, "passed");
    assert_eq!(
        hub.lock().unwrap().served,
        ["config.json", "model.safetensors", "model.safetensors+1000"]
    );
}

#[test]
fn a_busy_hub_is_asked_again_but_not_for_ever() {
    let (bench, hub) = bench_with_hub();
    let line = format!("{RUN} team/tiny");
    for answers in [vec!["429 -\r\nRetry-After: 0"; 6], vec!["429 -\r\nRetry-After: 3600"]] {
        hub.lock().unwrap().busy = answers;
        bench.minvram(&line).expect(125, "too many requests");
        assert!(hub.lock().unwrap().busy.is_empty());
    }
    hub.lock().unwrap().busy = vec!["503 -", "429 -\r\nRateLimit: \"api\";r=0;t=0"];
    bench.minvram(&line).expect(0, "busy (429); trying again in 0 s").expect(0, "passed");
}

#[test]
fn a_page_in_place_of_the_config_is_not_cached() {
    let (bench, hub) = bench_with_hub();
    let config =
        hub.lock().unwrap().files.insert("config.json", "<html>Log in</html>".into()).unwrap();
    bench.minvram(&format!("{RUN} team/tiny")).expect(125, "not JSON");
    hub.lock().unwrap().files.insert("config.json", config);
    bench.minvram(&format!("{RUN} team/tiny")).expect(0, "passed");
}

#[test]
fn the_token_cache_and_offline_settings_are_honoured() {
    let (bench, hub) = bench_with_hub();
    hub.lock().unwrap().token = Some("secret");
    let line = format!("{RUN} team/tiny");
    bench.minvram(&line).expect(125, "set HF_TOKEN");
    bench.write("huggingface/token", "secret\n");
    bench.minvram(&line).expect(0, "passed");

    let bench = bench.with("HF_HUB_CACHE", "elsewhere").with("HF_TOKEN", "wrong");
    bench.minvram(&line).expect(125, "answered 401");
    let bench = bench.with("HF_TOKEN", "secret").with("HF_HUB_OFFLINE", "1");
    bench.minvram(&line).expect(125, "HF_HUB_OFFLINE");
    let bench = bench.with("HF_HUB_OFFLINE", "");
    bench.minvram(&line).expect(0, "passed");
    assert!(bench.path("elsewhere/models--team--tiny/refs/main").exists());
}

#[test]
fn the_token_does_not_follow_a_redirection_to_another_host() {
    let (bench, hub) = bench_with_hub();
    let elsewhere = TcpListener::bind("127.0.0.2:0").unwrap();
    let address = elsewhere.local_addr().unwrap();
    let redirection =
        format!("302 -\r\nLocation: http://{address}/api/models/team/tiny/revision/main");
    hub.lock().unwrap().busy = vec![redirection.leak()];
    hub.lock().unwrap().token = Some("secret");
    // The other host answers as the hub does, so it refuses a request that has no token.
    std::thread::spawn(move || {
        let (stream, _) = elsewhere.accept().unwrap();
        hub.lock().unwrap().answer(stream)
    });
    let bench = bench.with("HF_TOKEN", "secret").with("NO_PROXY", "127.0.0.1,127.0.0.2");
    let line = format!("{RUN} team/tiny --runtime candle");
    bench.minvram(&line).expect(125, "answered 401");
    bench.minvram(&line).expect(0, "passed");
}

#[test]
fn the_older_names_of_the_settings_are_honoured() {
    let (bench, hub) = bench_with_hub();
    hub.lock().unwrap().token = Some("secret");
    let bench = bench.with("HUGGING_FACE_HUB_TOKEN", "secret").with("HUGGINGFACE_HUB_CACHE", "old");
    let bench = bench.with("HF_HUB_OFFLINE", "").with("TRANSFORMERS_OFFLINE", "1");
    let line = format!("{RUN} team/tiny");
    bench.minvram(&line).expect(125, "forbids a download");
    let bench = bench.with("TRANSFORMERS_OFFLINE", "0");
    bench.minvram(&line).expect(0, "passed");
    assert!(bench.path("old/models--team--tiny/refs/main").exists());
}

#[test]
fn a_socks_proxy_is_used() {
    let (bench, hub) = bench_with_hub();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("socks5h://{}", proxy.local_addr().unwrap());
    let server = hub.clone();
    // It answers for the hub itself, so the host that it is asked for need not exist.
    std::thread::spawn(move || {
        for mut stream in proxy.incoming().flatten() {
            for reply in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                assert!(stream.read(&mut [0; 512]).unwrap() > 0);
                stream.write_all(reply).unwrap();
            }
            server.lock().unwrap().answer(stream);
        }
    });
    let bench = bench.with("HF_ENDPOINT", "http://hub.invalid").with("ALL_PROXY", address);
    bench.minvram(&format!("{RUN} team/tiny")).expect(0, "passed");
    assert_eq!(hub.lock().unwrap().served, ["config.json"]);
}

#[test]
fn with_no_runtime_for_it_a_model_still_gets_the_size_of_its_weights() {
    let (bench, hub) = bench_with_hub();
    let files = [
        ("config.json", r#"{"model_type": "gpt2"}"#.into()),
        ("model.safetensors", vec![0; 3 << 20]),
    ];
    hub.lock().unwrap().files.extend(files);
    bench.write("python", "#!/bin/sh\necho '{\"missing\": \"torch\"}'");
    bench.shell("chmod +x python").expect(0, "");
    let line = "--python ./python --model team/tiny";
    bench.refuses(line, 2, "The weights take 3 MiB on disk");
    let index = r#"{"metadata": {"total_size": 73400320000}}"#;
    hub.lock().unwrap().files.insert("model.safetensors.index.json", index.into());
    hub.lock().unwrap().files.remove("model.safetensors");
    bench.refuses(line, 2, "The weights take 70000 MiB on disk");
}

#[test]
fn a_wrong_name_is_bad_input_and_a_failed_download_loses_no_other_case() {
    let (bench, hub) = bench_with_hub();
    bench.refuses("--device cpu --model team/other", 2, "Hugging Face has no such model");
    bench.refuses("--device cpu --model team/tiny/q8.gguf", 2, "team/tiny has no q8.gguf");

    hub.lock().unwrap().token = Some("secret");
    bench.write(
        "s.toml",
        "[[workload]]\nmodel = 'team/tiny'\ndevice = 'cpu'\n[[workload]]\ncommand = ['workload', \
         'context']",
    );
    bench.minvram("find s.toml --list").expect(0, "not checked: \"team/tiny\"");
    bench.minvram("find s.toml --repeats 1 --out out").expect(125, "answered 401");
    assert_eq!(bench.column("status"), ["error", "ok"]);
}

#[test]
fn a_quantisation_that_is_declared_beside_the_config_is_refused_offline_too() {
    let (bench, hub) = bench_with_hub();
    hub.lock().unwrap().files.insert("hf_quant_config.json", b"{}".to_vec());
    let (run, refusal) =
        (format!("{RUN} team/tiny --runtime candle"), "hf_quant_config.json: quantised");
    bench.minvram(&run).expect(2, refusal);
    bench.with("HF_HUB_OFFLINE", "1").minvram(&run).expect(2, refusal);
}
