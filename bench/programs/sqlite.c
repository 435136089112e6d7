// SQLite fills two tables in memory, and then joins, groups, sorts and updates them.

#define SQLITE_OS_OTHER 1
#define SQLITE_THREADSAFE 0
#define SQLITE_OMIT_LOAD_EXTENSION
#define SQLITE_OMIT_LOCALTIME
#define SQLITE_TEMP_STORE 3
#include "sqlite3.c"

#include "common.h"

static int no_randomness(sqlite3_vfs *vfs, int size, char *bytes) {
    memset(bytes, 0, size);
    return size;
}

int sqlite3_os_init(void) {
    static sqlite3_vfs vfs = {.iVersion = 1, .mxPathname = 64, .zName = "none", .xRandomness = no_randomness};
    return sqlite3_vfs_register(&vfs, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static int record_row(void *unused, int columns, char **values, char **names) {
    for (int i = 0; i < columns; i++)
        for (const char *c = values[i]; c && *c; c++)
            record(*c);
    return 0;
}

static const char script[] =
    "create table customer(id integer primary key, name text, region integer);"
    "create table sale(id integer primary key, customer integer, amount real, note text);"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 400)"
    "  insert into customer select i, printf('customer %x', i * 40503 % 65521), i % 13 from n;"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 4000)"
    "  insert into sale select i, i * 7919 % 400 + 1, i * 31 % 997 / 8.0, 'order ' || (i * i % 1009) from n;"
    "create index by_customer on sale(customer, amount);"
    "select region, count(*), sum(amount), max(note) from sale join customer on customer = customer.id group by region;"
    "select name, (select avg(amount) from sale where customer = c.id) as mean from customer c order by mean, name;"
    "select count(distinct note) from sale where note like '%1_3%' or amount between 10 and 20;"
    "update sale set amount = amount * 2, note = upper(note) where id % 5 = 0;"
    "delete from sale where customer % 7 = 0;"
    "select id, rank() over (partition by customer order by amount desc) from sale where id < 600;";

int main(void) {
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, record_row, 0, 0))
        return 1;
    return report();
}
