"""The features, in the order of their tools and commands. `declarations.py` says what each consists of."""

FEATURES = (
    "questions",
    "clock",
    "hosts",
    "projects",
    "plan",
    "delegation",
    "fetch_url",
    "web_search",
    "screenshot",
    "preview",
    "pull_requests",
    "read_chat",
    "search_threads",
    "notes",
    "skills",
    "schedules",
    "triggers",
    "inbox",
    "reminders",
    "erasure",
)
