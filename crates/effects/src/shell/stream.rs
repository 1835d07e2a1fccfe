//! What flows through a pipe, a redirection or a substitution.

use std::rc::Rc;

use crate::hole;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Stream {
    #[default]
    Empty,
    Text(Rc<String>),
    /// The content of a file, which is looked at only if something runs it.
    File(Rc<str>),
}

impl Stream {
    pub(crate) fn of(text: impl Into<String>) -> Self {
        Self::Text(Rc::new(text.into()))
    }

    pub(crate) fn unknown() -> Self {
        Self::of(hole::UNKNOWN)
    }

    pub(crate) fn lines<'a>(lines: impl IntoIterator<Item = &'a str>) -> Self {
        Self::of(lines.into_iter().flat_map(|line| [line, "\n"]).collect::<String>())
    }

    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Empty => "",
            Self::Text(text) => text,
            Self::File(_) => hole::UNKNOWN_TEXT,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.text().len()
    }

    pub(crate) fn then(self, next: Self) -> Self {
        match (self, next) {
            (Self::Empty, only) | (only, Self::Empty) => only,
            (Self::Text(mut text), next) => {
                Rc::make_mut(&mut text).push_str(next.text());
                Self::Text(text)
            }
            (Self::File(_), next) => Self::of([hole::UNKNOWN_TEXT, "\n", next.text()].concat()),
        }
    }
}
