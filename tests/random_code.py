"""Generates random x86-64 assembly for tests/programs/random_driver.c.

Its results depend on every register and flag staying intact, but on no address: a pointer lives in
a register for a few instructions, and is never an operand's value.
"""

import random

GPRS = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15".split()
SAVED = "rbx rbp r12 r13 r14 r15".split()
# The translator borrows r10 and r11, so they come up most.
CHOICES = [name for name in GPRS if name != "rsp"] + ["r10", "r11"] * 5
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
SUFFIXES = {1: "b", 2: "w", 4: "l", 8: "q"}

# {a} and {b} are registers of one size with suffix {s}; {m} is memory; {x} is a vector register.
ANY_SIZE = """
    mov{s} {a},{b} | mov{s} {m},{a} | mov{s} {a},{m} | mov{s} ${i},{m} | xchg{s} {a},{b}
    {op}{s} {a},{b} | {op}{s} {m},{a} | {op}{s} {a},{m} | {op}{s} ${i},{m} | {op}{s} ${i},{a}
    test{s} {a},{m} | inc{s} {m} | dec{s} {a} | neg{s} {m} | not{s} {a} | xadd{s} {a},{m}
    {shift}{s} ${i},{m} | {shift}{s} $0,{a} | {shift}{s} $32,{a} | set{cc} {m} | cmc
    movups {m},{x} | movups {x},{m} | paddq {x},%xmm10 | ucomisd {m},{x}
"""
WIDE = """
    cmov{cc} {m},{a} | cmov{cc} {a},{b} | imul {m},{a} | bt {a},{b} | bts{s} ${i},{m}
    lea {i}({A},{B},2),{a} | movzb{s} {m},{a} | shld ${i},{a},{m} | bswap {A} | popcnt {m},{a}
    movq {A},{x} | movq {x},{A} | push {m}; pop {A} | push {A}; pop {m} | pushf; pop {A}
    mov {A},-8(%rsp); mov -8(%rsp),{B} | push {A}; call 8f; jmp 9f; 8: ret $8; 9:
"""
# These use rax, rcx or rdx implicitly.
IMPLICIT = "{shift}{s} %cl,{m} | cmpxchg{s} {a},{m} | mul{s} {m} | lahf | sahf | cqto"
BMI = "shlx {A},{m},{B} | andn {m},{A},{B} | rorx ${i},{m},{A} | blsr {m},{A} | pdep {m},{A},{B}"


def templates(table):
    return [part.strip() for line in table.strip().splitlines() for part in line.split("|")]


def sized(name, size):
    if name[1].isdigit():
        return "%" + name + {1: "b", 2: "w", 4: "d", 8: ""}[size]
    return "%" + {1: name[1:].rstrip("x") + "l", 2: name[1:], 4: "e" + name[1:], 8: name}[size]


class Generator:
    def __init__(self, seed, has_bmi):
        self.random = random.Random(seed)
        self.tables = [ANY_SIZE] * 5 + [WIDE] * 3 + [IMPLICIT] + [BMI] * has_bmi
        self.labels = 0
        # While these hold a pointer and its index, most memory operands go through them.
        self.held = []

    def register(self, *excluded):
        return self.random.choice([name for name in CHOICES if name not in [*excluded, *self.held]])

    def memory(self, *busy):
        """Code to run before, an operand, and code to run after; none of it changes the flags."""
        if self.held and self.random.random() < 0.8:
            displacement = self.random.randrange(-4, 5) * self.random.choice([1, 4, 8])
            return [], f"{displacement}(%{',%'.join(self.held)})", []
        if self.random.random() < 0.3:
            return [], f"globals+{self.random.randrange(200)}(%rip)", []
        base = self.register(*busy)
        before = [f"mov heap(%rip),%{base}"]
        operand = f"{4096 + self.random.randrange(-200, -20)}(%{base}"
        if self.random.random() < 0.7:
            index = self.register(base, *busy)
            before.append(f"movzbl {sized(index, 1)},{sized(index, 4)}")
            operand += f",%{index}"
        return before, operand + ")", [f"mov globals(%rip),%{base}"]

    def instruction(self):
        choice = self.random.choice
        table = choice(self.tables)
        template = choice(templates(table))
        size = choice([4, 8] if table is WIDE else list(SUFFIXES))
        a, b = self.register(), self.register()
        implicit = ["rax", "rcx", "rdx"] if table is IMPLICIT else []
        before, operand, after = self.memory(a, b, *implicit) if "{m}" in template else ([], "", [])
        text = template.format(
            a=sized(a, size),
            b=sized(b, size),
            A=sized(a, 8),
            B=sized(b, 8),
            s=SUFFIXES[size],
            m=operand,
            x=f"%xmm{choice([0, 1, 10, 11])}",
            i=self.random.randrange(64),
            cc=choice(CONDITIONS),
            op=choice("add adc sub sbb and or xor cmp".split()),
            shift=choice("shl shr sar rol ror rcl rcr".split()),
        )
        if text.startswith("pushf"):  # The oracle's trap flag must not show.
            text += f"; movzbl {sized(a, 1)},{sized(a, 4)}"
        return [*before, text, *after]

    def group(self):
        """Several accesses through one pointer, which moves meanwhile, near the end of a page."""
        base = self.register("rax", "rcx", "rdx")
        lines = [f"mov heap(%rip),%{base}"]
        lines += [f"lea {4096 + self.random.randrange(-90, 40)}(%{base}),%{base}"]
        self.held = [base]
        if self.random.random() < 0.3:
            index = self.register("rax", "rcx", "rdx")
            lines += [f"mov ${self.random.randrange(40)},%{index}"]
            self.held += [index]
        for _ in range(self.random.randrange(3, 9)):
            moved, step = self.random.choice(self.held), self.random.randrange(-8, 9)
            steps = [f"lea {step}(%{moved}),%{moved}", f"sub ${step},%{moved}; cmp %rax,%rcx"]
            steps += [f"inc %{moved}; cmp %rax,%rcx", f"bswap %{moved}; bswap %{moved}"]
            lines += self.instruction()
            lines += [self.random.choice(steps)] if self.random.random() < 0.2 else []
        self.held = []
        return [*lines, f"mov globals(%rip),%{base}"]

    def branch(self):
        """Skips a few instructions, by a condition or through a register."""
        self.labels += 1
        label = f".Lskip{self.labels}"
        skipped = [line for _ in range(3) for line in self.instruction()]
        if self.random.random() < 0.8:
            return [f"j{self.random.choice(CONDITIONS)} {label}", *skipped, f"{label}:"]
        via = self.register()
        jump = [f"lea {label}(%rip),%{via}", f"jmp *%{via}"]
        return [*jump, *skipped, f"{label}:", f"mov globals(%rip),%{via}"]

    def sequence(self, name, length):
        slots = [(f"%{r}", f"registers+{8 * n}(%rip)") for n, r in enumerate(GPRS) if r != "rsp"]
        lines = [f".type {name},@function", f"{name}:", ".cfi_startproc"]
        lines += [f"push %{r}" for r in SAVED]
        lines += [f"movups globals+{n}(%rip),%xmm{n}" for n in (0, 1, 10, 11)]
        lines += [f"mov {slot},{r}" for r, slot in slots] + ["cmp %rax,%rbx"]
        for _ in range(length):
            kinds = [self.branch, self.group, self.instruction]
            lines += self.random.choices(kinds, [2, 1, 15])[0]()
        lines += ["pushf", "pop registers+128(%rip)", "andq $0x8d5,registers+128(%rip)"]
        lines += [f"mov {r},{slot}" for r, slot in slots]
        lines += [f"pop %{r}" for r in reversed(SAVED)]
        return lines + ["ret", ".cfi_endproc", f".size {name},.-{name}"]


def assembly(seed, has_bmi, count=20, length=60):
    """`count` functions, and the NULL-terminated table `sequences` of them."""
    generator = Generator(seed, has_bmi)
    names = [f"sequence{number}" for number in range(count)]
    lines = [line for name in names for line in generator.sequence(name, length)]
    lines += [".data", ".globl sequences", f"sequences: .quad {','.join(names)},0"]
    return "\n".join([*lines, '.section .note.GNU-stack,"",@progbits', ""])
