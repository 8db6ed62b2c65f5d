//! `minvram explain`: its rows, its advice, its files, and what it refuses.

use crate::bench::{Background, Bench, CONTEXT, ROOT};
use crate::loader::built;
use crate::python::with_python_programs;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;
use std::fs::{self, File};
use std::io::{Read, Write};

/// A real run of `mask_rcnn.py` on an H200, in which only the program's folder has been renamed.
const REAL_RUN: &str = "tests/fixtures/results-with-stacks";

/// The rows of a run that must succeed. They must add up to their level.
#[track_caller]
pub fn rows(bench: &Bench, line: &str) -> Vec<Value> {
    let stdout = bench.minvram(&format!("explain --json {line}")).expect(0, "").stdout;
    let rows: Vec<Value> = serde_json::from_str(&stdout).unwrap();
    for row in &rows {
        let is_beside = |it: &&Value| ["case", "gpu_index"].iter().all(|key| it[key] == row[key]);
        let sum: u64 = rows.iter().filter(is_beside).map(|it| it["mib"].as_u64().unwrap()).sum();
        assert_eq!(row["level_mib"], sum, "{stdout}");
    }
    rows
}

/// Those `columns` of each row, with spaces between the cells that are not empty.
pub fn cells(rows: &[Value], columns: &str) -> Vec<String> {
    let text = |cell: &Value| match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let line = |row: &Value| {
        let cells = columns.split(' ').map(|column| text(&row[column]));
        Vec::from_iter(cells.filter(|cell| !cell.is_empty())).join(" ")
    };
    rows.iter().map(line).collect()
}

/// What `explain` prints, on one line.
fn screen(bench: &Bench, line: &str) -> String {
    let stdout = bench.minvram(&format!("explain {line}")).expect(0, "").stdout;
    Vec::from_iter(stdout.split_whitespace()).join(" ")
}

#[test]
fn a_native_program_gets_its_functions_and_a_library_its_own_row() {
    let bench = built("owners");
    fs::rename(bench.path("lib/plugin.so"), bench.path("lib/libcublas.so.13")).unwrap();
    let steps = "weights small virtual pool handle lib/libcublas.so.13 step step tidy";
    let rows = rows(&bench, &format!("-- ./program {steps}"));
    let expected = [
        "526 context",
        "300 throughout load_weights program",
        "200 temporary one_step program",
        "98 other",
        "64 library libcublas.so.13",
        "40 throughout map_virtual program",
        "30 throughout from_a_pool program",
        "20 throughout many_small program",
    ];
    assert_eq!(cells(&rows, "mib kind function library"), expected);
    assert_eq!(cells(&rows[..1], "case basis level_mib"), ["program peak 1278"]);
}

#[test]
fn the_rows_add_up_to_the_peak_however_memory_is_taken() {
    let ways = [
        "alloc:100 launch:300 alloc:51 free",
        "bytes:512 bytes:70000 pitch:33 managed:20",
        "async:100 free async:7 alloc:10",
        "alloc:500 reset context alloc:600",
        "alloc:900 free alloc:10",
    ];
    for steps in ways {
        let bench = Bench::new();
        let rows = rows(&bench, &format!("--out out -- workload context {steps}"));
        assert_eq!(rows[0]["level_mib"], bench.summary().mib("peak"), "{steps}");
        assert!(cells(&rows, "mib kind").contains(&format!("{CONTEXT} context")), "{steps}");
    }
}

#[test]
fn tensors_are_explained_at_the_moment_that_sets_the_minimum() {
    let bench = with_python_programs();
    let program = "import gpu\ngpu.tensors('keep:100')\ngpu.tensors('temporary:256')\n\
                   gpu.tensors('temporary:1024')\n";
    bench.write("job.py", program);
    let predicted = rows(&bench, "-- python3 job.py");
    let expected = ["1024 temporary job.py 4", "526 context", "100 throughout job.py 2"];
    assert_eq!(cells(&predicted, "mib kind file line"), expected);
    assert_eq!(cells(&predicted[..1], "basis via"), ["predicted_minimum gpu.py:28 in tensors"]);
    assert_eq!(
        predicted[0]["level_mib"],
        bench.find("--repeats 1 -- python3 job.py").mib("minimum")
    );

    let at_the_peak = rows(&bench, "--peak out");
    let expected = ["1024 temporary 4", "526 context", "256 cached", "100 throughout 2"];
    assert_eq!(cells(&at_the_peak, "mib kind line"), expected);
}

#[test]
fn what_a_loop_leaves_behind_is_temporary_and_a_launcher_is_not_the_users_code() {
    let bench = with_python_programs();
    let package = "import gpu\ngpu.use_context()\ngpu.allocate(600)\nlast = gpu.allocate(2)\n\
                   for mib in range(100, 200, 20):\n  new = gpu.allocate(mib); gpu.free(last); last = new\n";
    bench.write("job.py", package);
    let expected = ["600 throughout 3", "526 context", "340 temporary 6"];
    assert_eq!(cells(&rows(&bench, "-- python3 job.py"), "mib kind line"), expected);

    bench.write("site-packages/app.py", package);
    bench.write("venv/bin/app", "import app");
    assert_eq!(cells(&rows(&bench, "-- python3 venv/bin/app"), "file")[0], "site-packages/gpu.py");
}

#[test]
fn a_real_recording_is_explained_and_nothing_is_run_or_written() {
    let bench = Bench::new();
    let rows = rows(&bench, &format!("'{ROOT}/{REAL_RUN}'"));
    let expected = [
        "526 context",
        "334 temporary mask_rcnn.py 9 <module> roi_heads.py:430 in paste_mask_in_image",
        "334 temporary mask_rcnn.py 9 <module> roi_heads.py:498 in paste_masks_in_image",
        "170 throughout mask_rcnn.py 6 <module> module.py:1097 in <lambda>",
        "134 cached",
        "104 kernels",
    ];
    assert_eq!(cells(&rows[..6], "mib kind file line function via"), expected);
    assert_eq!(rows[0]["level_mib"], 1792);
    assert!(!bench.path("results").exists());
    insta::assert_snapshot!(bench.minvram(&format!("explain '{ROOT}/{REAL_RUN}'")).stdout);

    bench.minvram(&format!("explain --out out '{ROOT}/{REAL_RUN}'")).expect(0, "");
    let stored = fs::read_to_string(format!("{ROOT}/{REAL_RUN}/explain.csv")).unwrap();
    // Later versions add columns after these.
    let written = bench.read("out/explain.csv");
    assert_eq!(written.lines().count(), stored.lines().count());
    for (now, earlier) in written.lines().zip(stored.lines()) {
        assert!(now.starts_with(earlier), "{now}\n{earlier}");
    }
}

#[test]
fn a_search_records_only_its_first_small_blocks_and_explain_all() {
    let bench = built("owners");
    let command = "./program churn small";
    assert!(
        cells(&rows(&bench, &format!("-- {command}")), "mib function")
            .contains(&"20 many_small".into())
    );
    // The fake takes long over so many requests, so only the control makes them.
    let once = "mkdir once && exec ./program churn small; exec ./program small";
    bench.find(&format!("--jobs 1 --repeats 1 --allow-partial -- sh -c '{once}'"));
    assert_eq!(cells(&rows(&bench, "out"), "mib kind"), ["526 context", "52 other"]);
}

#[test]
fn a_search_takes_stacks_only_for_its_first_tiny_tensors_and_explain_for_all() {
    let bench = with_python_programs();
    bench.write("job.py", "import gpu\ngpu.tensors('brief:10000')");
    assert_eq!(cells(&rows(&bench, "-- python3 job.py"), "mib line")[2], "5 2");
    bench.find("--repeats 1 --step 1GiB -- python3 job.py");
    assert_eq!(cells(&rows(&bench, "out"), "mib line")[2], "5");
}

#[test]
fn each_process_gpu_and_case_is_explained_and_so_is_a_server() {
    let bench = built("tensors");
    let workers = "-- ./program worker:100 keep:200";
    assert_eq!(cells(&rows(&bench, workers), "mib kind")[0], "1052 context");
    assert!(screen(&bench, workers).contains("Each of these 2 has a context, 1052 MiB in all"));

    let cases = rows(&bench, "--param size=600,700 -- workload context alloc:{size}");
    let expected = [
        "workload[size=600] 600",
        "workload[size=600] 526",
        "workload[size=700] 700",
        "workload[size=700] 526",
    ];
    assert_eq!(cells(&cases, "case mib"), expected);

    let server = "--ready-url http://127.0.0.1:{port}/ --settle 0s --load 'workload get:{port}/alloc:600' -- workload context serve:{port}";
    assert_eq!(cells(&rows(&bench, server), "mib library"), ["600 workload", "526"]);

    let two = Bench::new().with("FAKE_GPU_COUNT", "2");
    let gpus = rows(&two, "-- workload context alloc:600 context:1 alloc:700");
    assert_eq!(cells(&gpus, "gpu_index mib"), ["0 600", "0 526", "1 700", "1 526"]);
}

#[test]
fn advice_names_what_was_seen_and_claims_no_saving() {
    let bench = built("owners");
    let limits = screen(&bench, "-- ./program limits weights");
    assert!(
        limits.contains("stack limit of 8192 bytes, which is set by raise_limits in program"),
        "{limits}"
    );
    assert!(limits.contains("heap limit of 256 MiB"), "{limits}");
    assert!(screen(&bench, "-- workload context launch:900").contains("the driver took 900 MiB"));
    assert!(!screen(&bench, "-- ./program weights").contains("What could help"));

    let bench = built("tensors").with("PYTORCH_ALLOC_CONF", "max_split_size_mb:4096");
    let cached = screen(&bench, "-- ./program temporary:200 library:20");
    let setting = "Set PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:4096,expandable_segments:True.";
    assert!(cached.contains(setting) && cached.contains("(not measured;"), "{cached}");
}

#[test]
fn autograd_is_blamed_only_if_it_is_on_in_a_forward_with_no_backward() {
    let bench = with_python_programs();
    let is_blamed = |autograd: u8, last: &str| {
        let program = format!(
            "import gpu\ndef forward(): gpu.tensors('autograd:{autograd}', 'keep:100')\n\
             def backward(): gpu.tensors('keep:2')\nforward()\n{last}\n"
        );
        bench.write("job.py", program);
        screen(&bench, "-- python3 job.py").contains("Autograd was on for 100 MiB")
    };
    assert_eq!(
        [is_blamed(1, ""), is_blamed(0, ""), is_blamed(1, "backward()")],
        [true, false, false]
    );
}

#[test]
fn try_measures_each_setting_and_gives_a_line_only_for_one_that_helps() {
    let bench = built("tensors").with("CUDA_MODULE_LOADING", "EAGER");
    let script = r#"[ "$CUDA_MODULE_LOADING" = LAZY ] && n=20 || n=300; exec ./program temporary:200 library:$n"#;
    bench.write("job", script);
    let answer = screen(&bench, "--try --repeats 1 --out out -- sh job");
    for part in ["as it is 1026 ", "expandable_segments:True 1026 +0 ", "LOADING=LAZY 746 -280 "] {
        assert!(answer.contains(part), "{part}: {answer}");
    }
    assert!(
        answer.contains("export CUDA_MODULE_LOADING=LAZY") && !answer.contains("export PYTORCH")
    );
    assert_eq!(bench.column("minimum_mib"), ["1026", "1026", "746"]);
    assert_eq!(bench.column("case")[2], "sh[CUDA_MODULE_LOADING=LAZY]");

    bench.write("job", format!("[ -z \"$PYTORCH_CUDA_ALLOC_CONF\" ] || exit 3; {script}"));
    let answer = screen(&bench, "--try --repeats 1 -- sh job");
    assert!(
        answer.contains("True there is no answer: the workload fails") && answer.contains(" 746 "),
        "{answer}"
    );
}

#[test]
fn names_from_the_program_stay_text_in_every_file() {
    let bench = with_python_programs();
    let name = r"=1+1;<img src=x onerror=alert(1)>\x1b[2J\n.py";
    bench.write(
        "job.py",
        format!(
            "import gpu\ngpu.use_context()\nexec(compile('gpu.allocate(600)', '{name}', 'exec'))"
        ),
    );
    let finished = bench
        .minvram("explain --out out --html page.html --folded stacks -- python3 job.py")
        .expect(0, "");
    assert!(finished.stdout.contains("=1+1;<img") && !finished.stdout.contains('\x1b'));
    assert!(bench.rows("out/explain.csv")[0].text("file").starts_with("'=1+1;<img"));

    let page = bench.read("page.html");
    assert_eq!(page, bench.read("out/explain.html"));
    assert!(
        page.contains("&lt;img src=x")
            && page.contains("<polygon")
            && page.contains("class=\"flame\"")
    );
    assert!(!["<img", "<script", "://"].iter().any(|it| page.contains(it)));

    let expected = "CUDA context 551550976\nthroughout;<module> (job.py:3);<module> (=1+1,<img src=x \
                    onerror=alert(1)>[2J.py:1);allocate (gpu.py:17) 629145600\n";
    assert_eq!(bench.read("stacks"), expected);
}

#[test]
fn what_cannot_be_explained_gets_its_cause_and_no_rows() {
    let bench = built("tensors");
    let refuses = |line: &str, code, cause| {
        assert_eq!(bench.minvram(&format!("explain {line}")).expect(code, cause).stdout, "");
    };
    refuses("-- sh -c 'exit 3'", 125, "exited with code 3");
    refuses("-- true", 125, "CUDA context");
    refuses("--html program -- ./program keep:2", 2, "one of this run's inputs");
    refuses("lib", 2, "no results folder");
    refuses(&format!("'{ROOT}/tests/fixtures/results-format-1'"), 2, "it has no recording");

    bench.find("--repeats 1 -- ./program keep:100");
    refuses("--try out", 2, "give it the command");
    refuses("out --html out/summary.csv", 2, "one of this run's inputs");
    let path = bench.path("out/logs/trial-001.events.gz");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 9]).unwrap();
    refuses("out", 2, "cannot read");
    fs::copy(format!("{ROOT}/tests/fixtures/recordings-format-1/streams.events.gz"), path).unwrap();
    refuses("out", 2, "an earlier version");
}

#[test]
fn the_folder_of_a_failed_run_gives_its_cause_and_that_of_a_killed_one_its_gap() {
    let bench = Bench::new();
    bench.minvram("explain --out failed -- workload context say:oops exit:3").expect(125, "");
    bench.minvram("explain failed").expect(2, "so no run was recorded. See failed/logs/trial-");

    let line =
        "explain --out out --param ms=0,600000 -- workload context write-pid:{ms} sleep:{ms}";
    let killed = Background(bench.minvram_command(line).spawn().unwrap());
    bench.pid_in("600000");
    drop(killed);
    bench.minvram("explain out").expect(0, "Warning: ");
}

#[test]
fn a_recording_that_the_host_has_no_room_for_is_refused() {
    let bench = Bench::new();
    bench.minvram("explain --out out -- workload context alloc:2").expect(0, "");
    let path = bench.path("out/logs/trial-001.events.gz");
    let mut whole = Vec::new();
    GzDecoder::new(File::open(&path).unwrap()).read_to_end(&mut whole).unwrap();
    let [header, stacks, events] = Vec::from_iter(whole.splitn(3, |&it| it == b'\n'))[..] else {
        panic!("a recording has three parts");
    };
    let mut header: Value = serde_json::from_slice(header).unwrap();
    header["events"] = 10_000_000.into();
    let packed = |bytes: &[u8]| {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(bytes).unwrap();
        packer.finish().unwrap()
    };
    let start = packed(&[header.to_string().as_bytes(), stacks, b""].join(&b'\n'));
    fs::write(path, [start, packed(&events[..32].repeat(10_000)).repeat(1000)].concat()).unwrap();
    bench.shell("ulimit -v 300000; minvram explain out").expect(125, "out of host memory");
}

#[test]
fn try_beyond_the_card_runs_out_only_once_and_shows_no_time() {
    let bench = built("tensors").with("CUDA_MODULE_LOADING", "EAGER");
    let script =
        r#"[ "$CUDA_MODULE_LOADING" = LAZY ] && n=20 || n=300; exec ./program keep:900 library:$n"#;
    bench.write("job", script);
    let answer = screen(&bench, "--try --max 1GiB --repeats 1 --out out -- sh job");
    assert!(
        answer.contains("Minimum Change as it is 1726 CUDA_MODULE_LOADING=LAZY 1446 -280 export"),
        "{answer}"
    );
    assert!(answer.contains("first ran out of memory when it asked for 900 MiB more"), "{answer}");
    let trials = bench.rows("out/trials.csv");
    let controls = trials.iter().filter(|row| row.text("cap_mib").is_empty());
    assert_eq!(
        Vec::from_iter(controls.map(|row| row.text("outcome"))),
        ["too_small", "pass", "pass"]
    );
}
