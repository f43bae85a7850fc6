from threadhand.declarations import Declaration

DECLARATION = Declaration(tools=("ask_user",))
