from django.apps import AppConfig


class ReviewConfig(AppConfig):
    name = "review"

    def ready(self) -> None:
        from journal import registry
        from journal.outbox.channels import channels
        from review import deciding, items, stops, upgrades, webhook
        from review.kinds import Question, kinds

        webhook.check_url()
        channels[webhook.CHANNEL] = webhook.Notices()
        kinds.update(question=Question(), budget=stops.Budget(), trouble=stops.Stop(), upgrade=upgrades.Upgrade())
        registry.chores += [deciding.finish_interrupted, deciding.expire_overdue, upgrades.keep_item_current]
        registry.when_parked.append(stops.report_parked)
        registry.when_ended.append(items.withdraw)
        registry.when_expiring.append(items.expire)
        registry.when_erased.append(items.blank)
        registry.when_resumed.append(upgrades.keep_item_current)
