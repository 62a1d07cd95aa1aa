import json

from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required, permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from flowrs import actors
from flowrs.refusals import Refusal
from review import accounts
from review.deciding import decide
from review.kinds import Decision, kinds
from review.models import Item


@require_safe
@login_required
@permission_required(actors.DECIDE, raise_exception=True)
def inbox(request: HttpRequest) -> HttpResponse:
    items = Item.objects.filter(state=Item.State.OPEN).select_related("task__mission").order_by("-created_at")[:100]
    cards = [(item, kinds[item.kind], json.dumps(item.arguments, indent=2, ensure_ascii=False)) for item in items]
    return render(request, "review/inbox.html", {"cards": cards})


@require_POST
@login_required
@permission_required(actors.DECIDE, raise_exception=True)
def decide_item(request: HttpRequest, id: str) -> HttpResponse:
    actor = actors.of_user(request.user)
    assert actor
    try:
        item = decide(id, Decision(request.POST.get("decision", ""), request.POST.get("text", "")), actor=actor)
        messages.success(request, f"{item.get_state_display()}.")
    except Refusal as refusal:
        messages.error(request, refusal.detail)
    return redirect("inbox")


@require_http_methods(["GET", "HEAD", "POST"])
def sign_in_by_link(request: HttpRequest, token: str) -> HttpResponse:
    """Mail scanners GET every link, so only the page's button spends it."""
    if request.method != "POST":
        return render(request, "review/sign_in_link.html", {"name": accounts.find_link(token).user.username})
    auth.login(request, accounts.spend_link(token))
    return redirect("/")
