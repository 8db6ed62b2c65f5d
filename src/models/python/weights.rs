//! Has Python download a model's real weights, and check them.

use super::asker::Asker;
use super::reply::Reply;
use super::requests::{local_config, request_about};
use super::runner::Interpreter;
use crate::io::exit::Failure;
use crate::models::checkpoint_files::{
    WEIGHTS, WEIGHTS_OR_INDEX, weight_files, weight_files_in_cache,
};
use crate::models::origin::ModelOrigin;
use serde_json::json;
use std::path::{Path, PathBuf};

/// Real weights that are on disk, and that Python has checked.
pub struct WeightsOnDisk {
    pub config: PathBuf,
    files: Vec<PathBuf>,
    /// The size of all the files together.
    pub bytes: u64,
}

impl Asker {
    /// Has `python` download any of the model's weights that are not on disk, and check them all.
    pub fn download(
        &mut self,
        python: &Interpreter,
        origin: &ModelOrigin,
        is_quantised: bool,
    ) -> Result<WeightsOnDisk, Failure> {
        let no_answer = || python.gave_no_answer();
        let repository = match origin {
            ModelOrigin::Preset(preset) => Some(preset.for_transformers().repository.to_owned()),
            ModelOrigin::Hub(repository) => Some(repository.to_string()),
            _ => None,
        };
        let (config, files) = match (origin, &repository) {
            (ModelOrigin::Local(path), _) => (local_config(path), weight_files(path)?),
            (_, Some(repository)) => {
                let request = json!({ "repository": repository, "names": WEIGHTS_OR_INDEX });
                let Reply::Fetched { config } = self.ask(python, "fetch-first", &request)? else {
                    return Err(no_answer());
                };
                let files = weight_files_in_cache(repository, &config)?;
                (config, files)
            }
            (_, None) => return Err(no_answer()),
        };
        let mut request = request_about(&config, &files);
        request["repository"] = repository.into();
        request["is_quantised"] = is_quantised.into();
        match self.ask(python, "download", &request)? {
            Reply::Downloaded { bytes } => Ok(WeightsOnDisk { config, files, bytes }),
            _ => Err(no_answer()),
        }
    }
}

impl WeightsOnDisk {
    /// The name of the one file of weights, if transformers would not find it unless told.
    pub fn unusual_name(&self) -> Option<&Path> {
        let [only] = &self.files[..] else {
            return None;
        };
        only.file_name().filter(|&name| name != WEIGHTS).map(Path::new)
    }
}
