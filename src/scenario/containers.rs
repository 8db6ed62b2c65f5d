//! Recognises commands whose real work runs outside their process tree.

use super::shells::{self, file_name};
use crate::io::exit::Failure;

/// Container clients that take Docker's arguments.
const DOCKER_LIKE: [&str; 5] = ["docker", "podman", "nerdctl", "docker-compose", "podman-compose"];
/// Programs that run one of their own arguments.
const WRAPPERS: [&str; 7] = ["sudo", "env", "time", "timeout", "nice", "nohup", "exec"];

/// Rejects a command that starts a container, and says how to measure inside it.
pub fn refuse(words: &[String]) -> Result<(), Failure> {
    let Some(client) = client(words) else {
        return Ok(());
    };
    let inside = if client == "kubectl" {
        "kubectl cp \"$(command -v minvram)\" POD:/tmp/minvram\n  kubectl exec POD -- /tmp/minvram \
         find --out /tmp/results -- COMMAND"
            .to_owned()
    } else {
        let (engine, gpus) = if client.starts_with("podman") {
            ("podman", "--device nvidia.com/gpu=all")
        } else {
            ("docker", "--gpus all")
        };
        format!(
            "{engine} run {gpus} -v \"$(command -v minvram)\":/usr/local/bin/minvram:ro -v \
             \"$PWD/results\":/results \\\n    --entrypoint minvram IMAGE find --out \
             /results/first -- COMMAND"
        )
    };
    Err(Failure::BadInput(format!(
        "{client} runs its workload outside minvram's process tree, where no cap reaches it.\nRun \
         minvram inside the container instead:\n\n  {inside}"
    )))
}

/// The container client that a command runs, if any. It looks through wrappers, their options and
/// `sh -c` strings.
fn client(words: &[String]) -> Option<String> {
    for (position, word) in words.iter().enumerate() {
        let name = file_name(word);
        if name == "kubectl" || DOCKER_LIKE.contains(&name) {
            return Some(name.to_owned());
        }
        if let Some(script) = shells::script_of(words, position) {
            let script = shlex::split(&words[script])?;
            return script.split_inclusive(|word| word.ends_with([';', '&', '|'])).find_map(client);
        }
        let is_setting = word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            || word.contains('=');
        let is_user = position > 0 && words[position - 1] == "-u";
        if !WRAPPERS.contains(&name) && !is_setting && !is_user {
            break;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client_of(command: &str) -> Option<String> {
        client(&shlex::split(command).unwrap())
    }

    #[test]
    fn a_client_is_found_behind_wrappers() {
        for command in [
            "/usr/bin/docker run x",
            "sudo -E -u build docker run x",
            "sh -c 'cd /tmp && docker run x'",
            "env A=1 timeout 60 docker ps",
            "bash -lc 'docker run x'",
            "bash -euo pipefail -c 'docker run x'",
        ] {
            assert_eq!(client_of(command).as_deref(), Some("docker"), "{command}");
        }
    }

    #[test]
    fn a_clients_name_as_an_argument_is_no_client() {
        for command in
            ["python3 infer.py --runtime docker", "env A=1 ./infer docker", "sh -c 'echo docker'"]
        {
            assert_eq!(client_of(command), None, "{command}");
        }
    }
}
