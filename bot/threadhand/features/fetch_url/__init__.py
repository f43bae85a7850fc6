from threadhand.declarations import Declaration

DECLARATION = Declaration(tools=("fetch_url",))
