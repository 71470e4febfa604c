"""The warning for a misspelt name tells nothing of names that the caller may not see."""

from tests.graph.misspelt import COUNT, EVENT_COUNT, LABELS, MISSPELT, fleet, hints
from tests.ledger.apps import Story, sha
from tests.subscriptions.objects import app, policy
from tests.subscriptions.stage import staged


def test_a_scope_knows_deleted_apps_but_only_those_that_the_caller_may_see(tmp_path, issuer):
    story = Story()
    gone = story.app("shop-checkout", project="retail", labels=LABELS)
    gone.sync(sha("a"))
    gone.delete()
    roles = policy("p, ann, applications, get, retail/*, allow", "p, bob, applications, get, retail/other, allow")
    ann, bob = issuer.token("ann"), issuer.token("bob")
    with story.recorded(tmp_path, f"sqlite:///{tmp_path}/ledger.db", roles, **issuer.settings) as client:
        for field, (wrong, right) in MISSPELT.items():
            where = {field: [right, wrong]}
            assert hints(client.reply(EVENT_COUNT, ann, where=where)) == [(wrong, right)]
            assert hints(client.reply(COUNT, ann, where=where)) == [(right,), (wrong,)]
            assert hints(client.reply(EVENT_COUNT, bob, where=where)) == [(right,), (wrong,)]


def test_a_hidden_name_gets_the_reply_of_one_that_does_not_exist(tmp_path, issuer):
    roles = policy("p, ann, applications, get, default/*, allow", "g, root, role:admin")
    requests = [(COUNT, {field: list(pair)}) for field, pair in MISSPELT.items()]
    requests += [(COUNT, {"appSet": ["storefront", "storefornt"]})]
    for root, names in (("gitOpsApp", MISSPELT["name"]), ("gitOpsService", MISSPELT["service"])):
        requests += [(f'{{ {root}(name: "{name}") {{ name }} }}', None) for name in names]
    requests += [('{ gitOpsApp(name: "shop-checkout", namespace: "x") { id } }', None)]
    requests += [(f'{{ gitOpsAppSet(name: "{name}") {{ id }} }}', None) for name in ("storefront", "storefornt")]

    def replies(objects):
        with staged(tmp_path, [roles, *objects], **issuer.settings) as stage:
            for document, where in requests:  # The administrator goes first, and so fills the caches.
                stage.client.reply(document, issuer.token("root"), where=where)
            return [stage.client.reply(document, issuer.token("ann"), where=where) for document, where in requests]

    with_hidden = replies(fleet())
    assert with_hidden == replies([app("billing")])
    assert all(map(hints, with_hidden))
