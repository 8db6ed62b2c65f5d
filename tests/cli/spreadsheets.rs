//! Results that went through a spreadsheet give the same answer, or name the cause.

use crate::bench::Bench;
use crate::rows::REAL;

type Table = Vec<Vec<String>>;

fn table(name: &str) -> Table {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).from_path(format!("{REAL}/{name}")).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

fn saved(table: Table, delimiter: u8) -> String {
    let mut writer =
        csv::WriterBuilder::new().delimiter(delimiter).flexible(true).from_writer(Vec::new());
    table.iter().for_each(|row| writer.write_record(row).unwrap());
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

fn numbers(table: Table, change: impl Fn(&str) -> String) -> Table {
    let cell = |cell: String| if cell.parse::<f64>().is_ok() { change(&cell) } else { cell };
    table.into_iter().map(|row| row.into_iter().map(cell).collect()).collect()
}

fn in_german(number: &str) -> String {
    let (whole, decimals) = number.split_once('.').unwrap_or((number, "00"));
    let at = whole.len().saturating_sub(3);
    format!("{}{}{},{decimals}", &whole[..at], if at > 0 { "." } else { "" }, &whole[at..])
}

#[test]
fn each_way_of_saving_gives_the_same_report() {
    let ways: [fn(Table) -> String; 9] = [
        |table| saved(table, b','),
        |table| {
            format!(
                "\u{feff}sep=;\r\n{}",
                saved(numbers(table, in_german), b';').replace('\n', "\r\n")
            )
        },
        |table| saved(numbers(table, |number| number.replace('.', ",")), b','),
        |table| saved(table, b'\t').replace('\n', "\r"),
        |table| {
            format!(
                "Results, for the team\n\n,,\n{}\n,,,\n",
                saved(table, b',').replace('\n', "\n\n")
            )
        },
        |table| {
            saved(
                table
                    .into_iter()
                    .map(|row| {
                        row.into_iter().rev().chain(["note".into(), String::new()]).collect()
                    })
                    .collect(),
                b';',
            )
        },
        |table| {
            saved(
                table
                    .into_iter()
                    .map(|row| row.iter().map(|cell| format!(" {cell} ")).collect())
                    .collect(),
                b',',
            )
        },
        |mut table| {
            table[0].iter_mut().for_each(|name| *name = name.replace('_', " ").to_uppercase());
            saved(table, b',')
        },
        |mut table| {
            table.insert(3, table[0].clone());
            saved(table, b',').trim_end().into()
        },
    ];
    let pages = ways.map(|way| {
        let bench = Bench::new();
        for name in ["summary.csv", "trials.csv"] {
            bench.write(&format!("r/{name}"), way(table(name)));
        }
        let rows = bench.minvram("report r --json --html page.html").expect(0, "").stdout;
        rows + &bench.read("page.html")
    });
    assert!(pages[0].contains("\"minimum_mib\": 1642"));
    assert_eq!(pages.iter().position(|page| *page != pages[0]), None);
}

#[test]
fn what_cannot_be_read_gets_its_line_and_cause() {
    let (bench, clean) = (Bench::new(), saved(table("summary.csv"), b','));
    let causes = [
        (clean.replacen("\n1,", "\n2,", 1).replace("minimum_mib", "least"), "2: this is format 2"),
        (clean.replace("peak_mib", "peak"), "1: there is no peak_mib column"),
        (clean.replace("headroom_mib", "minimum_mib"), "2: duplicate column `minimum_mib`"),
        (clean.replacen(",1576,", ",157,", 1), "3: its figures cannot be"),
        (
            clean.replacen(",900,", ",900.000,", 1),
            "2: minimum_mib: \"900.000\" could be 900 or 900000",
        ),
        (clean.replacen(",900,", ",9e99,", 1), "2: minimum_mib: \"9e99\" is out of range"),
        (clean[..clean.len() - 60].into(), "9: the file is cut short"),
        (String::new(), "1: it is empty"),
        ("a,b\n1,2\n".into(), "1: there is no format column"),
    ];
    for (text, cause) in causes {
        bench.write("r/summary.csv", text);
        for command in ["plan r", "compare r r", "report r"] {
            bench.minvram(command).expect(2, &format!("r/summary.csv:{cause}"));
        }
    }
}
