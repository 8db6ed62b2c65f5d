//! `minvram report` as HTML and Markdown.

use crate::bench::Bench;
use crate::rows::{REAL, failed, results};
use pulldown_cmark::{Event, Options, Parser, Tag};

fn page(bench: &Bench, line: &str) -> String {
    bench
        .minvram(&format!("report --html page.html --markdown page.md {line}"))
        .expect(0, "wrote page.html");
    bench.read("page.html")
}

#[test]
fn the_page_leads_with_the_answer_and_has_every_chart() {
    let bench = Bench::new();
    let line = "find --out out --thorough --repeats 1 --param n=100,200,400 -- workload context \
                ?alloc:510 alloc:{n} launch";
    bench.minvram(line).expect(0, "");
    let html = page(&bench, "out --gpus l4 --emit hami");
    let in_order = [
        "<h1>Take 1 × NVIDIA L4 for any one of these 3 cases",
        "<h2>Each case by itself",
        "<h2>Where the memory goes",
        "<h2>Minimum against peak",
        "fails from 1036 to 1134 MiB",
        "626 MiB: pass",
        "Memory over time",
        "Run time against cap",
        "1236 + 1.000 × n MiB",
        "<h2>What fits where",
        "nvidia.com/gpumem: 1336",
        "share its speed",
    ];
    assert!(in_order.map(|words| html.find(words).expect(words)).is_sorted());
    for outside in ["<script", "http", " src=", "@import", "NaN", "inf%"] {
        assert!(!html.replace("http-equiv", "").contains(outside), "{outside}");
    }
    assert!(
        bench.read("page.md").starts_with("# Take 1 × NVIDIA L4 for any one of these 3 cases\n")
    );
}

#[test]
fn a_folder_with_no_timelines_or_no_answers_still_makes_a_page() {
    let bench = Bench::new();
    let html = page(&bench, &format!("'{REAL}' --case late_library"));
    assert!(html.contains("1644 to 1708, 3180 to 3244") && !html.contains("Memory over time"));
    results(&bench, "r", &[("a", 900, 900, &failed("no_gpu_use"))]);
    let html = page(&bench, "r");
    assert!(html.contains("<h1>No case has an answer") && html.contains("no use of the GPU"));
    results(&bench, "r", &[]);
    assert!(page(&bench, "r").contains("No case has an answer"));
}

#[test]
fn several_cases_open_with_the_decision_and_one_bar_against_the_card() {
    let bench = Bench::new();
    results(&bench, "r", &[("chat", 8800, 8800, ""), ("search", 1800, 1800, "")]);
    let html = page(&bench, "r --replicas 3 --replicas search=1 --price l4=0.8,h100=4");
    let top = html.split_once("<header>").unwrap().1.split_once("</header>").unwrap().0;
    let in_order = [
        "<h1>Take 2 × NVIDIA L4 to run these together",
        "<dt>Cost</dt><dd class=\"figure\">1.60",
        "Estimated</dd><dd>from separate runs on H100",
        "The fullest card: 19007 of 22518 MiB",
        "width:77.00%",
        "width:7.41%",
        "<b>2 × chat</b> 17338",
        "<b>Free</b> 3511",
    ];
    assert!(in_order.map(|words| top.find(words).expect(words)).is_sorted());
    assert!(bench.read("page.md").contains("they take 2 × NVIDIA L4, at a cost of 1.60."));
}

#[test]
fn names_stay_text() {
    let bench = Bench::new();
    let name = "<img x> *a* _b_ | `c` [l](u) @me :x: www.a.b &lt; \\";
    let cases = [1, 2, 3].map(|value| format!("{name}[n={value}]"));
    let others = "gpu_name=<img gpu>|warnings=<img warning>|driver_version=<img driver>";
    results(
        &bench,
        "r",
        &[0, 1, 2].map(|at| (cases[at].as_str(), 900 + 100 * at as u64, 1200, others)),
    );
    let html = page(&bench, "r --emit ray");
    assert!(!html.contains("<img") && html.contains("&lt;img x&gt;") && html.contains("&amp;lt;"));

    let (markdown, mut read) = (bench.read("page.md"), String::new());
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
    {
        match event {
            Event::Html(_)
            | Event::InlineHtml(_)
            | Event::Start(Tag::Emphasis | Tag::Link { .. }) => {
                panic!("{event:?}")
            }
            Event::Text(text) | Event::Code(text) => read += &text,
            _ => {}
        }
    }
    assert!(read.contains(&cases[0]) && !markdown.contains(" www.a.b |"), "{markdown}");
}

#[test]
fn a_timeline_is_read_only_from_within_its_folder() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context");
    assert!(page(&bench, "out").contains("Memory over time"));
    bench.write("out/trials.csv", bench.read("out/trials.csv").replace("logs/", "../out/logs/"));
    assert!(!page(&bench, "out").contains("Memory over time"));
}

#[test]
fn a_failed_report_leaves_the_last_one() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context");
    let before = page(&bench, "out");
    bench.write("out/trials.csv", bench.read("out/trials.csv").replace(",pass,", ",maybe,"));
    bench
        .minvram("report out --html page.html")
        .expect(2, "out/trials.csv:2: outcome: \"maybe\" is none of pass");
    bench.minvram("report out --markdown out/summary.csv").expect(2, "inputs");
    bench.minvram("report out --markdown out/logs/trial-001.memory.csv").expect(2, "inputs");
    assert_eq!(bench.read("page.html"), before);
}
