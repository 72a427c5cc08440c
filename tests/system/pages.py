"""The manual's pages, and the examples in them."""
from harness import ROOT


def page(name):
    return (ROOT / f"man/{name}.scd").read_text()


def example(text, containing):
    """The one block that contains this, as its reader sees it."""
    [block] = [block for block in text.split("```\n")[1::2] if containing in block]
    return block.replace("\\\\", "\\")


def provide(d, program, script):
    (d.dir / "bin").mkdir(exist_ok=True)
    d.program(f"bin/{program}", script)
    d.env["PATH"] += f":{d.dir}/bin"
