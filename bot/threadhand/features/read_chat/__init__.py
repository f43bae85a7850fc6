from threadhand.declarations import Declaration

DECLARATION = Declaration(tools=("read_chat",))
