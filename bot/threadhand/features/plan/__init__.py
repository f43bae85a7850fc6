from threadhand.declarations import Declaration

DECLARATION = Declaration(tools=("plan",))
