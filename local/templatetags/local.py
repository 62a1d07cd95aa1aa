from django import template

from local import parts

register = template.Library()
register.simple_tag(parts.are_here, name="local_is_offered")
