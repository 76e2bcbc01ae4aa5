"""The public verbs. Each joins a study, its report and the run folder."""
