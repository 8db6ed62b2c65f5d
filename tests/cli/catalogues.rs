//! Catalogues as people have them.

use crate::bench::Bench;

/// A bench with one answer in `out`, and `text` as its `cards.csv`.
fn with_cards(text: &str) -> Bench {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context alloc:300");
    bench.write("cards.csv", text);
    bench
}

/// The cells of each row of the plan for `gpus`.
fn planned(text: &str, gpus: &str, columns: &str) -> Vec<String> {
    let rows = with_cards(text).plan(&format!("out --catalogue cards.csv --gpus {gpus}"));
    rows.iter().map(|row| row.cells(columns)).collect()
}

#[test]
fn what_nvidia_smi_prints_is_a_catalogue() {
    let printed = "index, name, memory.total [MiB], memory.used [MiB]
0, NVIDIA GeForce RTX 3080, 10240 MiB, 412 MiB
1, NVIDIA GeForce RTX 3080, 10240 MiB, 5 MiB
2, NVIDIA L4, 23034 MiB, [N/A]\n";
    for text in [printed, &printed.replace(" MiB", "")] {
        assert_eq!(planned(text, "rtx3080,l4", "usable_mib"), ["9677", "22518"]);
    }
}

#[test]
fn a_price_may_have_its_currency_or_be_unknown() {
    for price in ["$0.25", "\"0,25 €\"", "USD 0.25", "US$0.25/hr", "0.25 per hour"] {
        let text = format!("name,cuda_total_mib,price\nSmall,14930,{price}\nLarge,45589,N/A\n");
        assert_eq!(planned(&text, "small,large", "cost"), ["0.25", ""], "{price}");
    }
}

#[test]
fn a_period_and_an_unknown_price_may_be_written_in_several_ways() {
    let text = "name,cuda_total_mib,price\nA,9000,1/h\nB,9001,2 per Hour\nC,9002,#N/A\nD,9003,NA\n";
    assert_eq!(planned(text, "a,b,c,d", "cost"), ["1.0", "2.0", "", ""]);
}

#[test]
fn a_row_that_adds_up_under_another_name_is_pointed_out_unless_it_is_a_known_card() {
    let bench = with_cards("name,cuda_total_mib\nKlein,14930\nMittel,45589\nSumme,60519\n");
    let line = "plan out --catalogue cards.csv";
    bench.minvram(line).expect(0, "cards.csv:4: \"Summe\" is taken for a card, but its size is");
    bench.write("cards.csv", "name,cuda_total_mib\nSmall,8192\nMedium,16384\nL4,24576\n");
    assert!(!bench.minvram(line).expect(0, "").stderr.contains("is taken for a card"));
}

#[test]
fn a_row_of_totals_is_no_card() {
    let bench = with_cards("name,cuda_total_mib\nSmall,14930\nLarge,45589\nTOTAL:,60519\n");
    let finished =
        bench.minvram("plan out --catalogue cards.csv").expect(0, "cards.csv:4: left out");
    assert!(finished.stdout.contains("large") && !finished.stdout.contains("60519"));
}

#[test]
fn what_is_ambiguous_or_too_long_is_refused() {
    let many: String = (0..2001).map(|card| format!("Card {card},9000,\n")).collect();
    let cases = [
        ("A,9000,$1\nB,9000,1 €\n", "3: the price \"1 €\" is in €, and those above it are in $"),
        ("A,9000,1/h\nB,9000,700/month\n", "is per month, and those above it are per hour"),
        ("A,9000,1/Stunde\nB,9000,1/sec\n", "is per second, and those above it are per stunde"),
        ("A,9000,tbd\n", "2: the price \"tbd\" is not a number. If it is not known, leave it"),
        ("A,9000,-\n", "the price \"-\" is not a number"),
        ("A,?,1\n", "cuda_total_mib: \"?\" is no number"),
        ("A,9000,2k\n", "\"2k\" is no number"),
        ("A,9 GiB,1\n", "\"9 GiB\" is no number"),
        ("A,9000,1\nA,12000,1\n", "twice, with another size or price"),
        (&many, "2002: a catalogue has at most 2000 cards"),
    ];
    for (rows, cause) in cases {
        let bench = with_cards(&format!("name,cuda_total_mib,price\n{rows}"));
        bench.minvram("plan out --catalogue cards.csv").expect(2, cause);
    }
}
