"""What a filter on counterparts costs, and how many requests their states cost Palette."""

import msgspec

from bench import fleets
from bench.lab import Lab
from bench.monorepo import URL
from bench.report import WARM_QUERY_SECONDS, Row, within
from bench.traffic import in_turn
from bench.workload import graphql
from tests.lab import fleet
from tests.lab.palette_api import PaletteServer
from tests.running import serving_command

_COMMITS = [f"{number:040x}" for number in range(fleets.RELEASES)]
_DEPLOYMENTS = 500
_MOST_REQUESTS = 11
# The filter keeps every app that has a counterpart, and has to resolve each one's profile.
FILTERED = """gitOpsApps(first: 10000, where: {palette: {profile: ["web"]}}) {
  nodes { name health palette { name ready profile { name version } } } }"""


def write_fleet(lab: Lab) -> tuple[str, list[str]]:
    """Return the folder, and the UID of each Palette Application."""
    members = fleets.members(lab.apps)
    folder = lab.folder / "palette"
    folder.mkdir()
    items = list(fleet.palette(members))
    (folder / "palette.json").write_bytes(b"\n".join(map(msgspec.json.encode, items)))
    for start in range(0, lab.apps, 500):
        apps = (fleet.application(member, URL, _COMMITS, "") for member in members[start : start + 500])
        (folder / f"apps-{start}.json").write_bytes(b"\n".join(map(msgspec.json.encode, apps)))
    notes = [item["metadata"]["annotations"] for item in items if item["kind"] == "Application"]
    return str(folder), [each["crossplane.io/external-name"] for each in notes]


async def rows(lab: Lab):
    folder, uids = write_fleet(lab)
    key_file = lab.folder / "palette.key"
    key_file.write_text(PaletteServer.api_key)
    with PaletteServer() as palette:
        for uid in uids[:_DEPLOYMENTS]:
            palette.add(uid)
        flags = (f"--files={folder}", f"--palette-url={palette.url}", f"--palette-key-file={key_file}")
        with serving_command(*flags, log=lab.folder / "palette.log") as gateway:
            nodes = gateway.data(f"{{ {FILTERED} }}")["nodes"]
            if len(nodes) != len(uids):
                raise RuntimeError(f"the filter keeps only {len(nodes)} apps, which would flatter the row")
            (timings,) = await in_turn(30, (gateway.url, lambda _: graphql(FILTERED)))
            yield within("Apps filtered by their Palette counterpart", timings.median, WARM_QUERY_SECONDS)

            nodes = gateway.data("{ paletteApps(first: 10000) { nodes { deployment { state } } } }")["nodes"]
            found, count = sum(bool(node["deployment"]) for node in nodes), len(palette.requests)
            is_met = found == len(uids[:_DEPLOYMENTS]) and count <= _MOST_REQUESTS
            yield Row(
                f"The states of {found} deployments",
                f"{count} requests to Palette",
                "",
                "",
                str(_MOST_REQUESTS),
                is_met,
            )
