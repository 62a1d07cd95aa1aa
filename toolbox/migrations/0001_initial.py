from django.db import migrations, models

import flowrs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Listing",
            fields=[
                ("server", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("tools", flowrs.fields.VerbatimJSON(default=list)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("endpoint", models.TextField(blank=True)),
                ("fault", models.TextField(blank=True)),
                ("due_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": [],
            },
        ),
    ]
