from threadhand_tools.tool import CallContext


def call_context(**given):
    """A call that nothing guards, unless the test says so."""
    unguarded = {"secrets": (), "may_read": lambda path: True, "check_path": lambda path: None, "guarded_paths": ()}
    return CallContext(**unguarded | given)
