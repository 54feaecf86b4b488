package accuracy

import (
	"slices"

	"github.com/doorbell/doorbell/plan"
)

// cardPoints are this package's kernels, as we timed them on an H100. A hash of its name held a point out.
func cardPoints() []Point {
	const method = "NVIDIA's driver 580, on zeros: events round 12 launches, less those round 4; the median of 6"
	fitted := Source{Method: method}.points(
		onH100("add_columns_512", Short, 3942, add("add_by_columns", 512)),
		onH100("add_rows_4096", Bandwidth, 80016, add("add_by_rows", 4096)),
		onH100("gray_512", Short, 2840, gray(512)),
		onH100("histogram_shared_14", Short, 2412, histogram("histogram_shared", 1<<14, 512)),
		onH100("histogram_shared_22", Atomics, 80344, histogram("histogram_shared", 1<<22, 512)),
		onH100("transpose_gathering", Scattered, 33114,
			transpose("transpose_gathering", 2048, plan.Cover(1<<22, 256))),
		onH100("transpose_tiled", Scattered, 13806,
			transpose("transpose_tiled", 2048, squares(2048, 16, dim(16, 16)))),
		onH100("sum_global_float", Atomics, 116674,
			launch("sum_global_float", plan.Cover(64<<10, 256), array(4), filled(64<<10, float32(1)), u64(64<<10))),
		onH100("sum_global_int", Atomics, 25934,
			launch("sum_global_int", plan.Cover(1<<20, 256), array(4), filled(1<<20, float32(1)), u64(1<<20))),
		onH100("sum_tree", Mixed, 9932,
			launch("sum_tree", withShared(plan.Cover(1<<20, 256), 1024),
				array(4), filled(1<<20, float32(1)), u64(1<<20))),
		onH100("sum_tree_then_shuffles", Mixed, 16918,
			launch("sum_tree_then_shuffles", withShared(plan.Cover(2<<20, 256), 1024),
				array(4), filled(2<<20, float32(1)), u64(2<<20))),
		onH100("stream_triad", Bandwidth, 46052,
			launch("stream_triad", plan.Cover(4<<20, 256),
				array(32<<20), array(32<<20), array(32<<20), array(32<<20), u64(4<<20))),
		onH100("stream_write", Bandwidth, 43232,
			launch("stream_write", plan.Cover(16<<20, 1024),
				array(128<<20), array(8), array(8), array(8), u64(16<<20))),
		onH100("stream_scale_in_l2", Bandwidth, 4538,
			launch("stream_scale", plan.Cover(1<<20, 512),
				array(8<<20), array(8<<20), array(8), array(8), u64(1<<20))),
		onH100("integer_plain", OnChip, 11201,
			launch("integer_plain", squares(256, 16, dim(16, 16)),
				array(256<<10), array(256<<10), array(256<<10), i32(256), i32(256), i32(256))),
		onH100("integer_tiled", OnChip, 10506,
			launch("integer_tiled", withShared(squares(256, 16, dim(16, 16)), 2048),
				array(256<<10), array(256<<10), array(256<<10), i32(256), i32(256), i32(256))),
		onH100("plain_1x1", OnChip, 25544, sgemm("plain_1x1", 384, 32, dim(1024, 1), i32)),
		onH100("plain_8x1", OnChip, 41720, sgemm("plain_8x1", 512, 64, dim(512, 1), i32)),
		onH100("plain_8x8", FP32, 99284, sgemm("plain_8x8", 512, 128, dim(256, 1), i32)),
		onH100("plain_8x8_quads", FP32, 134596, sgemm("plain_8x8_quads", 1024, 128, dim(256, 1), i32)),
		onH100("halves_1_stages_1024", Tensor, 40890, hgemm("halves_1", 1024, 64)),
		onH100("halves_2_stages_1024", Tensor, 25591, hgemm("halves_2", 1024, 64)),
		onH100("halves_4_stages_2048", Tensor, 40243, hgemm("halves_4", 2048, 96)),
		onH100("gather_rows_8_by_1", Scattered, 10549, randomRows("gather_rows", 8, 1)),
		onH100("gather_rows_256_by_32", Scattered, 14994, randomRows("gather_rows", 256, 32)),
		onH100("scatter_rows_256_by_1", Scattered, 71802, randomRows("scatter_rows", 256, 1)),
		onH100("scatter_rows_256_by_32", Scattered, 13204, randomRows("scatter_rows", 256, 32)),
		onH100("add_to_rows_8_by_1", Atomics, 14731, randomRows("add_to_rows", 8, 1)),
		onH100("add_to_rows_256_by_1", Atomics, 72890, randomRows("add_to_rows", 256, 1)),
		onH100("add_to_rows_256_by_32", Atomics, 12468, randomRows("add_to_rows", 256, 32)),
		onH100("walk_table_16", Latency, 18252,
			launch("walk_table", plan.Cover(64<<10, 128), array(256<<10), array(16<<20), i32(4<<20), i32(32))),
		onH100("local_bins", OnChip, 21852, launch("local_bins", plan.Cover(256<<10, 256), array(1<<20), i32(32))),
		onH100("constant_lookups_1", OnChip, 4530,
			launch("constant_lookups", plan.Cover(128<<10, 256), array(512<<10), i32(1), i32(64))),
		onH100("long_code_4096", Short, 8572,
			launch("long_code", plan.Cover(4<<10, 128), array(16<<10), array(16<<10))),
		onH100("long_code_131072", FP32, 25326,
			launch("long_code", plan.Cover(128<<10, 128), array(512<<10), array(512<<10))),
		onH100("softmax_32", Short, 2796,
			launch("softmax_rows", plan.Cover(8<<10, 256), array(128<<10), array(128<<10), i32(1<<10))),
		onH100("collatz", Mixed, 15990, launch("collatz", plan.Cover(64<<10, 128), array(256<<10))),
		onH100("warpgroup_4_stages_1024", Tensor, 10072, warpgroupProduct(1024, 4)),
		onH100("warpgroup_3_stages_2048", Tensor, 33346, warpgroupProduct(2048, 3)),
		onH100("warpgroup_6_stages_2048", Tensor, 32690, warpgroupProduct(2048, 6)),
		onH100("attention_2048_by_1", Tensor, 46311, attention(2048, 1)),
	)
	heldOut := Source{Method: method, HeldOut: true}.points(
		onH100("add_rows_32", Short, 2154, add("add_by_rows", 32)),
		onH100("add_rows_512", Short, 2836, add("add_by_rows", 512)),
		onH100("add_rows_1024", Short, 4633, add("add_by_rows", 1024)),
		onH100("add_columns_1024", Scattered, 8876, add("add_by_columns", 1024)),
		onH100("add_columns_4096", Scattered, 110956, add("add_by_columns", 4096)),
		onH100("gray_2048", Latency, 12196, gray(2048)),
		onH100("transpose_scattering", Scattered, 74434,
			transpose("transpose_scattering", 2048, plan.Cover(1<<22, 256))),
		onH100("sum_shared_float", Atomics, 17699,
			launch("sum_shared_float", plan.Cover(256<<10, 256),
				array(4), filled(256<<10, float32(1)), u64(256<<10))),
		onH100("halves_4_stages_1024", Tensor, 22120, hgemm("halves_4", 1024, 96)),
		onH100("gather_rows_256_by_1", Scattered, 36654, randomRows("gather_rows", 256, 1)),
		onH100("gather_rows_2048_by_8", Scattered, 5506, randomRows("gather_rows", 2048, 8)),
		onH100("scatter_rows_8_by_1", Scattered, 18461, randomRows("scatter_rows", 8, 1)),
		onH100("scatter_rows_2048_by_8", Scattered, 5158, randomRows("scatter_rows", 2048, 8)),
		onH100("walk_table_512", Latency, 19712,
			launch("walk_table", plan.Cover(8<<10, 128), array(32<<10), array(512<<20), i32(128<<20), i32(32))),
		onH100("constant_lookups_8", OnChip, 19377,
			launch("constant_lookups", plan.Cover(128<<10, 256), array(512<<10), i32(8), i32(64))),
		onH100("softmax_2048", Mixed, 10278,
			launch("softmax_rows", plan.Cover(512<<10, 256), array(16<<20), array(16<<20), i32(2<<10))),
		onH100("heat_256", Short, 2390,
			launch("heat_step", squares(256, 16, dim(16, 16)), array(512<<10), array(512<<10), i32(256))),
		onH100("heat_2048", Bandwidth, 28626,
			launch("heat_step", squares(2048, 16, dim(16, 16)), array(32<<20), array(32<<20), i32(2<<10))),
		onH100("warpgroup_1_stages_2048", Tensor, 53654, warpgroupProduct(2048, 1)),
		onH100("warpgroup_2_stages_2048", Tensor, 36262, warpgroupProduct(2048, 2)),
		onH100("attention_512_by_2", Tensor, 20416, attention(512, 2)),
		onH100("attention_2048_by_2", Tensor, 60126, attention(2048, 2)),
	)
	return slices.Concat(fitted, heldOut)
}

// onH100 is a launch that took so many nanoseconds on our card, with its data still in L2 from the one before.
func onH100(name string, kind Kind, ns float64, launch launcher) Point {
	return Point{Name: name + "_h100", Kind: kind, Model: "h100", PublishedNS: ns, Warm: true, Launch: launch}
}

// randomRows uses rows of so many floats, all over a table.
func randomRows(kernel string, tableMiB, width int) launcher {
	threads := 1 << 20
	if width == 32 {
		threads *= 4
	}
	to, from := array(tableMiB<<20), array(4*threads)
	if kernel == "gather_rows" {
		to, from = from, to
	}
	return launch(kernel, plan.Cover(threads, 256), to, from, i32(tableMiB<<20/4/width), i32(width))
}

// stageBytes are two tiles of warpgroups.cu, and two mbarriers.
const stageBytes = 2*128*64*2 + 16

func warpgroupProduct(n, stages int) launcher {
	shape, matrix := withShared(squares(n, 128, dim(384, 1)), stages*stageBytes), array(2*n*n)
	return launch("warpgroup_product", shape, matrix, matrix, matrix, i32(n/64), i32(stages))
}

// attention has 256 blocks, each with so many warpgroups of 64 queries.
func attention(keys, groups int) launcher {
	const blocks, stages, keyBytes = 256, 4, 2 * 128 * 2
	blocksOfHead := keys / (64 * groups)
	heads := blocks / blocksOfHead
	shape := withShared(plan.Shape{Grid: dim(blocksOfHead, heads), Block: dim(128*(groups+1), 1)}, stages*stageBytes)
	out := array(blocks * groups * 64 * 128 * 2)
	return launch("warpgroup_attention", shape, out, array(heads*keys*keyBytes), i32(keys/128), i32(stages))
}
