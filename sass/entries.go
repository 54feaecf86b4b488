package sass

var entries = []entry{
	{NOP, 0x118, func(b *builder) { b.form(4) }},
	{EXIT, 0x14d, func(b *builder) { b.form(4, src{pred(87).not(90).optional()}) }},
}
