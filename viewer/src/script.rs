//! Scripted input, for screenshots and tests.

use std::path::PathBuf;
use std::str::FromStr;

use crate::report::{Failure, Result};

#[derive(Debug, Clone)]
pub(crate) enum Step {
    /// Waits until the title contains this.
    Wait(String),
    Key(char),
    Cursor([f64; 2]),
    Drag([f64; 2]),
    Wheel(f64),
    /// Prints the title.
    Title,
    Shot(PathBuf),
}

impl FromStr for Step {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self> {
        let (verb, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let number = |text: &str| {
            text.parse().ok().filter(|it: &f64| it.is_finite()).ok_or("a number is malformed")
        };
        Ok(match (verb, &rest.split_whitespace().collect::<Vec<_>>()[..]) {
            ("wait", [_, ..]) => Self::Wait(rest.into()),
            ("key", [key]) => Self::Key(key.parse()?),
            ("cursor", [x, y]) => Self::Cursor([number(x)?, number(y)?]),
            ("drag", [x, y]) => Self::Drag([number(x)?, number(y)?]),
            ("wheel", [steps]) => Self::Wheel(number(steps)?),
            ("title", []) => Self::Title,
            ("shot", [_, ..]) => Self::Shot(rest.into()),
            _ => {
                let steps = "wait TEXT, key K, cursor X Y, drag X Y, wheel N, title and shot FILE";
                return Err(format!("the steps are {steps}").into());
            }
        })
    }
}
