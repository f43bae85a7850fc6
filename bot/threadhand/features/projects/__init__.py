from threadhand.declarations import Declaration

DECLARATION = Declaration(tools=("use_project",))
