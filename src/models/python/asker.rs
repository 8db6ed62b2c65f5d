//! Puts questions to the runner, and remembers its replies, since each takes seconds.

use super::reply::Reply;
use super::runner::Interpreter;
use crate::io::exit::{Failure, Status};
use crate::models::request::{Network, Python, Wanted};
use serde_json::Value;
use std::collections::HashMap;

/// Asks the runner on behalf of one runtime.
pub struct Asker {
    pub network: Network,
    python: Python,
    /// Each reply, by the interpreter and what it was asked.
    replies: HashMap<(Interpreter, String), Result<Reply, Failure>>,
}

impl Asker {
    pub fn new(network: Network, python: Python) -> Self {
        Self { network, python, replies: HashMap::new() }
    }

    /// Asks each Python that may be meant, until one has the packages for `command`. The inner error
    /// says what the first of them lacks.
    pub fn ask_the_first_that_can(
        &mut self,
        wanted: Wanted,
        command: &str,
        request: &Value,
    ) -> Result<Result<(Interpreter, Reply), String>, Failure> {
        let mut first_lack = None;
        for python in Interpreter::candidates(wanted, self.network) {
            let lack = match self.ask(&python, command, request)? {
                Reply::Missing(what) => format!("{python} has no {what}"),
                Reply::NoPython => format!("{python} cannot be started"),
                reply => return Ok(Ok((python, reply))),
            };
            first_lack.get_or_insert(lack);
        }
        Ok(Err(first_lack.unwrap_or_default()))
    }

    /// Gives the runner a `command`, unless its reply to the same `request` is remembered.
    pub(super) fn ask(
        &mut self,
        python: &Interpreter,
        command: &str,
        request: &Value,
    ) -> Result<Reply, Failure> {
        if self.python == Python::Unused {
            return Err(Status::Error.because("the model was not checked"));
        }
        let key = (python.clone(), format!("{command} {request}"));
        self.replies.entry(key).or_insert_with(|| python.ask(command, request)).clone()
    }
}
