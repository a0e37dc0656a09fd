"""A column that is read from another row of its table, if the row's `shared` points to one."""

from typing import Any

from django.db.models.expressions import Col


class _SharedColumn(Col):
    def as_sql(self, compiler: Any, connection: Any) -> Any:
        own, params = super().as_sql(compiler, connection)
        if self.alias is None:
            return own, params
        shared = f"{compiler.quote_name_unless_alias(self.alias)}.shared_id"
        table, column = self.target.model._meta.db_table, self.target.column
        other = f'SELECT other."{column}" FROM "{table}" other WHERE other.id = {shared}'
        return f"CASE WHEN {shared} IS NULL THEN {own} ELSE ({other}) END", params


class ReadThroughShared:
    """Mix into a field. Every query then reads through; writes go to the row's own column."""

    def get_col(self, alias: str, output_field: Any = None) -> Col:
        return _SharedColumn(alias, self, output_field)  # type: ignore[arg-type]

    def deconstruct(self) -> Any:
        """Migrations and backups see the plain field, and so the column as it is stored."""
        name, _, args, options = super().deconstruct()  # type: ignore[misc]
        plain = type(self).__bases__[-1]
        return name, f"{plain.__module__}.{plain.__name__}", args, options
