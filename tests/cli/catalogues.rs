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
        ("A,9000,$1\nB,9000,1 €\n", "3: the price \"1 €\" is in another currency"),
        ("A,9000,1/h\nB,9000,700/month\n", "for another time"),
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
