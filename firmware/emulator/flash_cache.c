/* A QEMU plugin that models the ESP32's flash caches: set-associative, least recently used, read-only.
 *
 * A fetch or a literal load from the flash's code range goes through the instruction cache. A load from its
 * table range goes through the data cache, or the same cache on a chip that has only one. Each time the code
 * at `mark` runs, both miss counts so far are appended to the file `report`, as two 64-bit words.
 *
 * Debian ships no plugin header, so the few calls used are declared here. They are the same from QEMU 7.2 to
 * 10; only PLUGIN_VERSION, given when compiling, differs.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct qemu_plugin_tb;
struct qemu_plugin_insn;
enum { NO_REGISTERS = 0, LOADS_AND_STORES = 3 };

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *block, void (*call)(unsigned, void *),
                                          int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *instruction,
                                      void (*call)(unsigned, uint32_t, uint64_t, void *), int flags,
                                      int accesses, void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *block);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *instruction);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *instruction);

int qemu_plugin_version = PLUGIN_VERSION;

typedef struct {
    uint32_t line_bytes, sets, ways;
    uint32_t *lines; /* for each set, its lines from the latest used to the earliest; 0 is no line */
} cache;

static cache instruction_cache, data_cache, *table_cache;
static uint32_t code_start, tables_start, mark;
static int report;
static uint64_t misses[2]; /* in the code range, and in the table range */

/* Uses a line. Returns 1 if it had to come from flash. */
static int touch(const cache *c, uint32_t line) {
    uint32_t *set = c->lines + line % c->sets * c->ways, moved = line;
    for (uint32_t way = 0; way < c->ways; way++) {
        uint32_t held = set[way];
        set[way] = moved;
        if (held == line) return 0;
        moved = held;
    }
    return 1;
}

static void on_access(unsigned cpu, uint32_t info, uint64_t wide_address, void *data) {
    uint32_t address = (uint32_t)wide_address;
    (void)cpu, (void)info, (void)data;
    if (address >= tables_start) {
        misses[1] += touch(table_cache, address / table_cache->line_bytes);
    } else if (address >= code_start) {
        misses[0] += touch(&instruction_cache, address / instruction_cache.line_bytes);
    }
}

/* `lines` holds a block's first line in its upper half, and its last in the lower. */
static void on_fetch(unsigned cpu, void *lines) {
    uint64_t span = (uintptr_t)lines;
    (void)cpu;
    for (uint32_t line = (uint32_t)(span >> 32); line <= (uint32_t)span; line++) {
        misses[0] += touch(&instruction_cache, line);
    }
}

static void on_mark(unsigned cpu, void *data) {
    (void)cpu, (void)data;
    if (write(report, misses, sizeof misses) != sizeof misses) abort();
}

/* A block is straight-line code: it ends at the first branch. */
static void on_translation(uint64_t id, struct qemu_plugin_tb *block) {
    uint32_t first = (uint32_t)qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(block, 0)), end = first;
    (void)id;
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
        struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(block, i);
        end += (uint32_t)qemu_plugin_insn_size(instruction);
        qemu_plugin_register_vcpu_mem_cb(instruction, on_access, NO_REGISTERS, LOADS_AND_STORES, NULL);
    }
    if (first == mark) qemu_plugin_register_vcpu_tb_exec_cb(block, on_mark, NO_REGISTERS, NULL);
    if (first >= code_start) {
        uint32_t line_bytes = instruction_cache.line_bytes;
        uint64_t span = (uint64_t)(first / line_bytes) << 32 | (end - 1) / line_bytes;
        qemu_plugin_register_vcpu_tb_exec_cb(block, on_fetch, NO_REGISTERS, (void *)(uintptr_t)span);
    }
}

/* The number in the argument `name=NUMBER`, or 0. */
static uint32_t option(int argc, char **argv, const char *name) {
    size_t length = strlen(name);
    for (int i = 0; i < argc; i++) {
        if (!strncmp(argv[i], name, length) && argv[i][length] == '=') {
            return (uint32_t)strtoul(argv[i] + length + 1, NULL, 0);
        }
    }
    return 0;
}

static cache empty_cache(uint32_t bytes, uint32_t line_bytes, uint32_t ways) {
    if (!line_bytes || !ways || bytes < line_bytes * ways) return (cache){0};
    return (cache){line_bytes, bytes / line_bytes / ways, ways, calloc(bytes / line_bytes, sizeof(uint32_t))};
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
#define OPTION(name) option(argc, argv, name)
    (void)info;
    instruction_cache = empty_cache(OPTION("i_size"), OPTION("i_line"), OPTION("i_ways"));
    data_cache = empty_cache(OPTION("d_size"), OPTION("d_line"), OPTION("d_ways"));
    table_cache = data_cache.lines ? &data_cache : &instruction_cache;
    code_start = OPTION("code");
    tables_start = OPTION("tables");
    mark = OPTION("mark");
    report = (int)OPTION("report");
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    return instruction_cache.lines ? 0 : -1;
}
