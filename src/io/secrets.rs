//! Keeps keys and the values of variables out of names, files and messages.
//!
//! A *key* is any token or password. Nothing marks one, so this goes by how text looks.
//! Print a user's command, script, address or value only
//! through this file.

use regex::Regex;
use std::env;
use std::ops::Range;
use std::sync::LazyLock;

/// What stands in the place of hidden text.
pub const HIDDEN: &str = "…";

/// How the name of a flag, a variable or a header ends, if its value is a key.
const KEY_NAME: &str = concat!(
    "(?:[a-z]Keys?|(?i:token|secret|password|passwd|passphrase|apikey|accesskey|credentials?",
    r"|(?:\b|_)(?:keys?|pass|pat|auth|authorization|cookie|sig|signature)))"
);
/// The starts that services give their keys.
const KEY_START: &str = r"\b(?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox.-|nvapi-|AKIA|AIza|eyJ)";
/// A value of up to this many small letters and digits, such as `forward`, is taken for a word.
const LONGEST_WORD: usize = 10;

/// Text that is very likely a key. Each pattern's group is the part to hide.
static KEYS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let value = r#"["']?((?i:bearer |basic |token )?[^\s"'-][^\s"']*)"#;
    compiled([
        // The value after a key's name, as in `token=abc`, or after its flag, as in `--token abc`.
        &format!(r#"{KEY_NAME}["']?(?:=|: ?){value}"#),
        &format!(r"(?:^|\s)-[\w-]*{KEY_NAME}\s+{value}"),
        r#"\bBearer ([^\s"']+)"#,
        // A user and a password, in an address or after curl's flag.
        r"://([^/\s]+)@",
        r"\s(?:-u|--user)[\s=]+(\S+:\S+)",
        // A service's key. Its long run of letters and digits tells it from a model's or a file's name.
        &format!(r"({KEY_START}[\w-]*[A-Za-z0-9]{{16}}[\w.-]*)"),
    ])
});

/// Text that might be a key: any variable's value, an address's query, and a word that starts as
/// keys do.
static SUSPECTS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compiled([
        r#"\b[A-Z_][A-Z0-9_]*=("[^"]*"|'[^']*'|\S+)"#,
        r#"(?:^|[;&|("'])\s*[A-Za-z_]\w*=(\S+)"#,
        r"\b(?:env|export|then|else|do)\s(?:\S+\s)*?[A-Za-z_]\w*=(.+)",
        r"-[\w-]*pwd[\s=]+(\S+)",
        r"([^\s/]+:[^\s/]+)@",
        r"://[^\s?]*\?(\S+)",
        // A capital is required, so that a file such as `hf_infer.py` is left alone.
        &format!(r"({KEY_START}[\w-]*[A-Z][\w-]*)"),
    ])
});

/// The keys in minvram's own environment. A shell may have put one into any word of a command.
static OWN_KEYS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let key_name = regex(&format!("{KEY_NAME}$"));
    let keys =
        env::vars_os().filter(|(name, _)| name.to_str().is_some_and(|it| key_name.is_match(it)));
    let values = keys.map(|(_, value)| value.to_string_lossy().trim().to_owned());
    // A short one would be found in other text by chance.
    values.filter(|value| value.len() >= 8 && !is_a_word(value)).collect()
});

fn compiled<const N: usize>(patterns: [&str; N]) -> Vec<Regex> {
    patterns.map(regex).into()
}

/// Compiles one of this file's own patterns.
fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// `text`, with all that may be a secret hidden. This is for what a user wrote.
pub fn hide(text: &str) -> String {
    let runs = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|run| is_random(run));
    replace(text, KEYS.iter().chain(&*SUSPECTS), runs)
}

/// `text`, with only its likely keys hidden. This is for text that must stay readable, such as a
/// library's error or a parameter's value.
pub fn hide_keys(text: &str) -> String {
    replace(text, KEYS.iter(), [])
}

/// `text` as it is, unless any part of it may be a secret. A bare placeholder, as in
/// `LIMIT={cap_mib}`, is not taken for one.
pub fn if_harmless(text: String) -> Option<String> {
    let rest = regex(r"=\{\w+\}('| |$)").replace_all(&text, "$1").into_owned();
    (hide(&rest) == rest).then_some(text)
}

/// Whether `value`, of the parameter `name`, may be a key. `stands_for_one` says that the command takes
/// it where a key goes.
pub fn may_be_a_key(name: &str, value: &str, stands_for_one: bool) -> bool {
    // People choose their own passwords, so any word may be one.
    let is_a_password = name.to_lowercase().contains("passw");
    let pair = format!("{name}={value}");
    let has_a_query = value.contains("://") && value.contains('?');
    (is_a_password || !is_a_word(value))
        && (stands_for_one || hide_keys(&pair) != pair || has_a_query || is_random(value))
}

/// Whether `text` is short and plain enough to be an ordinary word, and not a key.
fn is_a_word(text: &str) -> bool {
    text.len() <= LONGEST_WORD && !text.contains(char::is_uppercase)
}

/// Whether `text` is so long a run of letters and digits that a machine has made it.
fn is_random(text: &str) -> bool {
    let digits = text.chars().filter(char::is_ascii_digit).count();
    text.len() >= 24 && digits >= 2 && text.chars().all(|it| it.is_ascii_alphanumeric())
}

/// Hides what `patterns` find in `text`, any of `words`, and the keys of minvram's own environment.
fn replace<'a>(
    text: &str,
    patterns: impl Iterator<Item = &'a Regex>,
    words: impl IntoIterator<Item = &'a str>,
) -> String {
    let mut parts: Vec<Range<usize>> = Vec::new();
    for pattern in patterns {
        parts.extend(pattern.captures_iter(text).filter_map(|it| Some(it.get(1)?.range())));
    }
    for key in OWN_KEYS.iter().map(String::as_str).chain(words) {
        parts.extend(text.match_indices(key).map(|(start, _)| start..start + key.len()));
    }
    parts.sort_by_key(|part| part.start);
    // Parts that touch or overlap get one mark between them.
    let (mut shown, mut done) = (String::new(), 0);
    for part in parts {
        if part.start > done || shown.is_empty() {
            shown.extend([&text[done..part.start], HIDDEN]);
        }
        done = done.max(part.end);
    }
    shown + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_wherever_it_stands() {
        let texts = [
            ("serve --api-key abc --port 1", "serve --api-key … --port 1"),
            ("serve --hf_token=abc", "serve --hf_token=…"),
            ("infer.py wandb.apikey=abc", "infer.py wandb.apikey=…"),
            ("curl -H 'Authorization: Bearer abc' x", "curl -H 'Authorization: …' x"),
            (r#"curl -d {"password": "abc"}"#, r#"curl -d {"password": "…"}"#),
            ("curl -u me:abc http://me:a@c@host/a", "curl -u … http://…@host/a"),
            ("hf_aBcDeFgHiJkLmNoP sk-proj-0123456789abcdef_x", "… …"),
            ("a --secretKey b --api-keys c --user=me:d", "a --secretKey … --api-keys … --user=…"),
        ];
        for (text, shown) in texts {
            assert_eq!([hide_keys(text), hide(text)], [shown, shown]);
        }
    }

    #[test]
    fn any_variable_and_any_long_word_is_suspect() {
        let texts = [
            ("A=1 B='x y' run", "A=… B=… run"),
            ("env -u A b=1 run", "env -u A b=…"),
            ("run hf_Abc --pwd x me:y@host", "run … --pwd … …@host"),
            ("cd x; name=abc run", "cd x; name=… run"),
            ("http://host/ready?k=abc", "http://host/ready?…"),
            ("run 0123456789abcdef01234567", "run …"),
        ];
        for (text, shown) in texts {
            assert_eq!([hide_keys(text), hide(text)], [text, shown]);
        }
    }

    #[test]
    fn a_parameter_is_judged_by_its_name_and_its_value() {
        let is_hidden = |pair: &str| {
            let (name, value) = pair.split_once('=').unwrap();
            may_be_a_key(name, value, false)
        };
        let keys = "password=hunter2 secretKey=Abc token=hf_SECRET url=https://a/b?code=c \
                    k=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b";
        let others = "pass=backward key=image use_token=true max_token=1048576 m=hf_Llama-3-8B \
                      path=snapshots/9f86d081884c7d659a2feaa0c55ad015a3bf4f1b";
        assert_eq!(keys.split(' ').find(|pair| !is_hidden(pair)), None);
        assert_eq!(others.split(' ').find(|pair| is_hidden(pair)), None);
    }

    #[test]
    fn ordinary_commands_stay_as_they_are() {
        for text in [
            "python3 -u hf_infer.py --max-new-tokens 8 --tokenizer bert batch=8 model.lr=1",
            "infer --per-token --batch 8 --class AutoModelForSequenceClassification2",
            "llama-server -m m.gguf --port {port} --bypass x --monkey y",
            "curl -sf http://127.0.0.1:{port}/v1/completions -d @request.json",
        ] {
            assert_eq!(hide(text), text);
        }
    }
}
