from threadhand.declarations import Declaration

DECLARATION = Declaration(tools=("get_datetime",))
