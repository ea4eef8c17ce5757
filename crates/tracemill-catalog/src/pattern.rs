//! The two dialects of key patterns.

pub(crate) struct Pattern(Option<glob::Pattern>);

impl Pattern {
    /// Whether a command's argument or a recipe selector is a pattern and not a name.
    pub(crate) fn is_shell(text: &str) -> bool {
        text.contains(['*', '?'])
    }

    /// `*`, `?` and `[...]` are special, but the last only beside one of the others.
    pub(crate) fn shell(text: &str) -> Self {
        if Self::is_shell(text) { Self::of(text, str::to_owned) } else { Self::stars(text) }
    }

    /// As in the changelog, where only `*` is special.
    pub(crate) fn stars(text: &str) -> Self {
        Self::of(text, glob::Pattern::escape)
    }

    fn of(text: &str, between_stars: fn(&str) -> String) -> Self {
        let mut pattern = text.split('*').map(between_stars).collect::<Vec<_>>().join("*");
        // Two stars have a meaning of their own in paths, but not in keys.
        while pattern.contains("**") {
            pattern = pattern.replace("**", "*");
        }
        Self(glob::Pattern::new(&pattern).ok())
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|pattern| pattern.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn only_the_shell_dialect_has_classes() {
        assert!(Pattern::shell("m-gb[23]?0-**").matches("m-gb200-vllm"));
        assert!(!Pattern::shell("m-gb[23]00").matches("m-gb200"));
        assert!(!Pattern::stars("m-gb?00*").matches("m-gb200"));
        assert!(Pattern::stars("m-[a]*m").matches("m-[a]-vllm"));
        assert!(!Pattern::stars("m-*-vllm").matches("m-fp8-vllm-mtp"));
    }
}
