from threadhand.cli.demo.show import demo

__all__ = ["demo"]
