//! The frame of every HTML page: one file, with no script and nothing to fetch.

use super::chart;
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// The words by which minvram knows a page as its own, and so as one that it may replace.
pub const PAGE_MARK: &str = "Made by minvram ";

/// The page's Content-Security-Policy, which allows only its inline styles.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// What differs between minvram's pages.
pub struct Page<'a> {
    pub headline: &'a str,
    /// More CSS, which comes after that of `style.css`.
    pub more_style: &'static str,
    /// The links at the top of the page.
    pub links: Markup,
    /// What comes straight under the headline.
    pub top: Markup,
    pub main: Markup,
}

impl Page<'_> {
    pub fn text(self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (self.headline) " · minvram" }
                    style { (PreEscaped(include_str!("style.css"))) (PreEscaped(self.more_style)) }
                }
                body {
                    (chart::marks())
                    header {
                        div.masthead { span.brand { "minvram" } nav { (self.links) } }
                        h1 { (self.headline) }
                        (self.top)
                    }
                    main { (self.main) }
                    footer { (PAGE_MARK) (env!("CARGO_PKG_VERSION")) ". Sizes are MiB." }
                }
            }
        };
        page.into_string()
    }
}
