//! Configs, recipes and the changelog: load, plan, check and edit.
