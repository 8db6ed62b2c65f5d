mod examples;
mod programs;
mod properties;

use super::Settings;

const DEFAULTS: Settings = Settings {
    step: 2,
    repeats: 3,
    limit: 81_079,
    margin: 200,
    is_guided: true,
    is_thorough: false,
};
const ONCE: Settings = Settings { repeats: 1, ..DEFAULTS };
const BLIND: Settings = Settings { is_guided: false, ..DEFAULTS };
