//! What a person at a terminal sees: short help, and a bar.

use crate::bench::Bench;

#[test]
fn short_help_fits_80_by_24_and_long_help_has_more() {
    let bench = Bench::new().with("COLUMNS", "80");
    let commands = "demo find estimate fit explain run check report compare plan models doctor";
    for command in commands.split(' ').chain([""]) {
        let help = bench.minvram(&format!("{command} -h")).expect(0, "").stdout;
        let rows: usize = help.lines().map(|line| line.len().div_ceil(80).max(1)).sum();
        assert!(rows <= 24, "{help}");
    }
    let has_step = |flag| bench.minvram(&format!("check {flag}")).stdout.contains("--step");
    assert_eq!(["-h", "--help"].map(has_step), [false, true]);
}

#[test]
fn progress_is_a_bar_on_any_terminal_that_can_erase() {
    let bench = Bench::new();
    let on_a_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    for (setting, is_a_bar) in [("TERM=xterm", true), ("-u TERM", true), ("TERM=dumb", false)] {
        let find = "minvram find --repeats 1 -- workload context";
        let shown =
            bench.shell(&format!("python3 -c '{on_a_terminal}' env {setting} {find}")).stdout;
        assert!(shown.contains("Ask for"), "{shown}");
        assert_eq!(
            [shown.contains("\x1b[2K"), !shown.contains("trial 1:")],
            [is_a_bar; 2],
            "{shown}"
        );
    }
}
