from threadhand.declarations import Declaration

DECLARATION = Declaration(tools=("search_threads",))
