//! An entry's link to its pull request.

use crate::settings::is_web_address;

pub(crate) const PLACEHOLDER: &str = "XXX";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    To(u64),
    /// Stands until the pull request has a number.
    Placeholder,
    Invalid,
}

impl Link {
    /// With no repository set, any web address that ends in a number counts.
    pub(crate) fn of(text: &str, repository: Option<&str>) -> Self {
        let number = match repository {
            _ if text == PLACEHOLDER => return Self::Placeholder,
            Some(repository) => text.strip_prefix(repository).and_then(|path| path.strip_prefix("/pull/")),
            None => text.rsplit_once('/').filter(|_| is_web_address(text)).map(|(_, number)| number),
        };
        match number {
            Some(PLACEHOLDER) => Self::Placeholder,
            Some(digits) if digits.bytes().all(|c| c.is_ascii_digit()) => {
                digits.parse().map_or(Self::Invalid, Self::To)
            }
            _ => Self::Invalid,
        }
    }

    /// How a message shows the right link.
    pub(crate) fn example(repository: Option<&str>, pr: Option<u64>) -> String {
        let number = pr.map_or_else(|| "NUMBER".to_owned(), |pr| pr.to_string());
        format!("{}/pull/{number}", repository.unwrap_or("https://HOST/OWNER/NAME"))
    }
}

#[cfg(test)]
mod tests {
    use super::Link;

    #[test]
    fn links_are_told_apart() {
        let own = Some("https://git.test/a/b");
        let cases = [
            ("https://git.test/a/b/pull/12", Link::To(12), Link::To(12)),
            ("https://git.test/a/b/pull/XXX", Link::Placeholder, Link::Placeholder),
            ("XXX", Link::Placeholder, Link::Placeholder),
            ("https://git.test/c/d/-/merge_requests/3", Link::Invalid, Link::To(3)),
            ("https://git.test/a/b/pull/PLACEHOLDER", Link::Invalid, Link::Invalid),
            ("https://git.test/a/b/pull/12/files", Link::Invalid, Link::Invalid),
            ("https://git.test/a/b/pull/+1", Link::Invalid, Link::Invalid),
            ("https://git.test/a/b/pull/", Link::Invalid, Link::Invalid),
            ("pull/12", Link::Invalid, Link::Invalid),
        ];
        for (text, with_repository, without) in cases {
            assert_eq!((Link::of(text, own), Link::of(text, None)), (with_repository, without), "{text}");
        }
    }
}
