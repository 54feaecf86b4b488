package accuracy

import (
	"slices"

	"github.com/doorbell/doorbell/plan"
)

// cardPoints are this package's kernels, as we timed them on an H100. A hash of its name held a point out.
//
//nolint:lll // A table.
func cardPoints() []Point {
	const method = "NVIDIA's driver 580, on zeros: events round 12 launches, less those round 4; the median of 6"
	fitted := Source{Method: method}.points(
		Point{Name: "add_columns_512_h100", Kind: Short, Model: "h100", PublishedNS: 3942, Warm: true, Launch: add("add_by_columns", 512)},
		Point{Name: "add_rows_4096_h100", Kind: Bandwidth, Model: "h100", PublishedNS: 80016, Warm: true, Launch: add("add_by_rows", 4096)},
		Point{Name: "gray_512_h100", Kind: Short, Model: "h100", PublishedNS: 2840, Warm: true, Launch: gray(512)},
		Point{Name: "histogram_shared_14_h100", Kind: Short, Model: "h100", PublishedNS: 2412, Warm: true, Launch: histogram("histogram_shared", 1<<14, 512)},
		Point{Name: "histogram_shared_22_h100", Kind: Atomics, Model: "h100", PublishedNS: 80344, Warm: true, Launch: histogram("histogram_shared", 1<<22, 512)},
		Point{Name: "transpose_gathering_h100", Kind: Scattered, Model: "h100", PublishedNS: 33114, Warm: true, Launch: transpose("transpose_gathering", 2048, plan.Cover(1<<22, 256))},
		Point{Name: "transpose_tiled_h100", Kind: Scattered, Model: "h100", PublishedNS: 13806, Warm: true, Launch: transpose("transpose_tiled", 2048, squares(2048, 16, dim(16, 16)))},
		Point{Name: "sum_global_float_h100", Kind: Atomics, Model: "h100", PublishedNS: 116674, Warm: true, Launch: launch("sum_global_float", plan.Cover(64<<10, 256), array(4), filled(64<<10, float32(1)), u64(64<<10))},
		Point{Name: "sum_global_int_h100", Kind: Atomics, Model: "h100", PublishedNS: 25934, Warm: true, Launch: launch("sum_global_int", plan.Cover(1<<20, 256), array(4), filled(1<<20, float32(1)), u64(1<<20))},
		Point{Name: "sum_tree_h100", Kind: Mixed, Model: "h100", PublishedNS: 9932, Warm: true, Launch: launch("sum_tree", withShared(plan.Cover(1<<20, 256), 1024), array(4), filled(1<<20, float32(1)), u64(1<<20))},
		Point{Name: "sum_tree_then_shuffles_h100", Kind: Mixed, Model: "h100", PublishedNS: 16918, Warm: true, Launch: launch("sum_tree_then_shuffles", withShared(plan.Cover(2<<20, 256), 1024), array(4), filled(2<<20, float32(1)), u64(2<<20))},
		Point{Name: "stream_triad_h100", Kind: Bandwidth, Model: "h100", PublishedNS: 46052, Warm: true, Launch: launch("stream_triad", plan.Cover(4<<20, 256), array(32<<20), array(32<<20), array(32<<20), array(32<<20), u64(4<<20))},
		Point{Name: "stream_write_h100", Kind: Bandwidth, Model: "h100", PublishedNS: 43232, Warm: true, Launch: launch("stream_write", plan.Cover(16<<20, 1024), array(128<<20), array(8), array(8), array(8), u64(16<<20))},
		Point{Name: "stream_scale_in_l2_h100", Kind: Bandwidth, Model: "h100", PublishedNS: 4538, Warm: true, Launch: launch("stream_scale", plan.Cover(1<<20, 512), array(8<<20), array(8<<20), array(8), array(8), u64(1<<20))},
		Point{Name: "integer_plain_h100", Kind: OnChip, Model: "h100", PublishedNS: 11201, Warm: true, Launch: launch("integer_plain", squares(256, 16, dim(16, 16)), array(256<<10), array(256<<10), array(256<<10), i32(256), i32(256), i32(256))},
		Point{Name: "integer_tiled_h100", Kind: OnChip, Model: "h100", PublishedNS: 10506, Warm: true, Launch: launch("integer_tiled", withShared(squares(256, 16, dim(16, 16)), 2048), array(256<<10), array(256<<10), array(256<<10), i32(256), i32(256), i32(256))},
		Point{Name: "plain_1x1_h100", Kind: OnChip, Model: "h100", PublishedNS: 25544, Warm: true, Launch: sgemm("plain_1x1", 384, 32, dim(1024, 1), i32)},
		Point{Name: "plain_8x1_h100", Kind: OnChip, Model: "h100", PublishedNS: 41720, Warm: true, Launch: sgemm("plain_8x1", 512, 64, dim(512, 1), i32)},
		Point{Name: "plain_8x8_h100", Kind: FP32, Model: "h100", PublishedNS: 99284, Warm: true, Launch: sgemm("plain_8x8", 512, 128, dim(256, 1), i32)},
		Point{Name: "plain_8x8_quads_h100", Kind: FP32, Model: "h100", PublishedNS: 134596, Warm: true, Launch: sgemm("plain_8x8_quads", 1024, 128, dim(256, 1), i32)},
		Point{Name: "halves_1_stages_1024_h100", Kind: Tensor, Model: "h100", PublishedNS: 40890, Warm: true, Launch: hgemm("halves_1", 1024, 64)},
		Point{Name: "halves_2_stages_1024_h100", Kind: Tensor, Model: "h100", PublishedNS: 25591, Warm: true, Launch: hgemm("halves_2", 1024, 64)},
		Point{Name: "halves_4_stages_2048_h100", Kind: Tensor, Model: "h100", PublishedNS: 40243, Warm: true, Launch: hgemm("halves_4", 2048, 96)},
		Point{Name: "gather_rows_8_by_1_h100", Kind: Scattered, Model: "h100", PublishedNS: 10549, Warm: true, Launch: randomRows("gather_rows", 8, 1)},
		Point{Name: "gather_rows_256_by_32_h100", Kind: Scattered, Model: "h100", PublishedNS: 14994, Warm: true, Launch: randomRows("gather_rows", 256, 32)},
		Point{Name: "scatter_rows_256_by_1_h100", Kind: Scattered, Model: "h100", PublishedNS: 71802, Warm: true, Launch: randomRows("scatter_rows", 256, 1)},
		Point{Name: "scatter_rows_256_by_32_h100", Kind: Scattered, Model: "h100", PublishedNS: 13204, Warm: true, Launch: randomRows("scatter_rows", 256, 32)},
		Point{Name: "add_to_rows_8_by_1_h100", Kind: Atomics, Model: "h100", PublishedNS: 14731, Warm: true, Launch: randomRows("add_to_rows", 8, 1)},
		Point{Name: "add_to_rows_256_by_1_h100", Kind: Atomics, Model: "h100", PublishedNS: 72890, Warm: true, Launch: randomRows("add_to_rows", 256, 1)},
		Point{Name: "add_to_rows_256_by_32_h100", Kind: Atomics, Model: "h100", PublishedNS: 12468, Warm: true, Launch: randomRows("add_to_rows", 256, 32)},
		Point{Name: "walk_table_16_h100", Kind: Latency, Model: "h100", PublishedNS: 18252, Warm: true, Launch: launch("walk_table", plan.Cover(64<<10, 128), array(256<<10), array(16<<20), i32(4<<20), i32(32))},
		Point{Name: "local_bins_h100", Kind: OnChip, Model: "h100", PublishedNS: 21852, Warm: true, Launch: launch("local_bins", plan.Cover(256<<10, 256), array(1<<20), i32(32))},
		Point{Name: "constant_lookups_1_h100", Kind: OnChip, Model: "h100", PublishedNS: 4530, Warm: true, Launch: launch("constant_lookups", plan.Cover(128<<10, 256), array(512<<10), i32(1), i32(64))},
		Point{Name: "long_code_4096_h100", Kind: Short, Model: "h100", PublishedNS: 8572, Warm: true, Launch: launch("long_code", plan.Cover(4<<10, 128), array(16<<10), array(16<<10))},
		Point{Name: "long_code_131072_h100", Kind: FP32, Model: "h100", PublishedNS: 25326, Warm: true, Launch: launch("long_code", plan.Cover(128<<10, 128), array(512<<10), array(512<<10))},
		Point{Name: "softmax_32_h100", Kind: Short, Model: "h100", PublishedNS: 2796, Warm: true, Launch: launch("softmax_rows", plan.Cover(8<<10, 256), array(128<<10), array(128<<10), i32(1<<10))},
		Point{Name: "collatz_h100", Kind: Mixed, Model: "h100", PublishedNS: 15990, Warm: true, Launch: launch("collatz", plan.Cover(64<<10, 128), array(256<<10))},
		Point{Name: "warpgroup_4_stages_1024_h100", Kind: Tensor, Model: "h100", PublishedNS: 10072, Warm: true, Launch: warpgroupProduct(1024, 4)},
		Point{Name: "warpgroup_3_stages_2048_h100", Kind: Tensor, Model: "h100", PublishedNS: 33346, Warm: true, Launch: warpgroupProduct(2048, 3)},
		Point{Name: "warpgroup_6_stages_2048_h100", Kind: Tensor, Model: "h100", PublishedNS: 32690, Warm: true, Launch: warpgroupProduct(2048, 6)},
		Point{Name: "attention_2048_by_1_h100", Kind: Tensor, Model: "h100", PublishedNS: 46311, Warm: true, Launch: attention(2048, 1)},
	)
	heldOut := Source{Method: method, HeldOut: true}.points(
		Point{Name: "add_rows_32_h100", Kind: Short, Model: "h100", PublishedNS: 2154, Warm: true, Launch: add("add_by_rows", 32)},
		Point{Name: "add_rows_512_h100", Kind: Short, Model: "h100", PublishedNS: 2836, Warm: true, Launch: add("add_by_rows", 512)},
		Point{Name: "add_rows_1024_h100", Kind: Short, Model: "h100", PublishedNS: 4633, Warm: true, Launch: add("add_by_rows", 1024)},
		Point{Name: "add_columns_1024_h100", Kind: Scattered, Model: "h100", PublishedNS: 8876, Warm: true, Launch: add("add_by_columns", 1024)},
		Point{Name: "add_columns_4096_h100", Kind: Scattered, Model: "h100", PublishedNS: 110956, Warm: true, Launch: add("add_by_columns", 4096)},
		Point{Name: "gray_2048_h100", Kind: Latency, Model: "h100", PublishedNS: 12196, Warm: true, Launch: gray(2048)},
		Point{Name: "transpose_scattering_h100", Kind: Scattered, Model: "h100", PublishedNS: 74434, Warm: true, Launch: transpose("transpose_scattering", 2048, plan.Cover(1<<22, 256))},
		Point{Name: "sum_shared_float_h100", Kind: Atomics, Model: "h100", PublishedNS: 17699, Warm: true, Launch: launch("sum_shared_float", plan.Cover(256<<10, 256), array(4), filled(256<<10, float32(1)), u64(256<<10))},
		Point{Name: "halves_4_stages_1024_h100", Kind: Tensor, Model: "h100", PublishedNS: 22120, Warm: true, Launch: hgemm("halves_4", 1024, 96)},
		Point{Name: "gather_rows_256_by_1_h100", Kind: Scattered, Model: "h100", PublishedNS: 36654, Warm: true, Launch: randomRows("gather_rows", 256, 1)},
		Point{Name: "gather_rows_2048_by_8_h100", Kind: Scattered, Model: "h100", PublishedNS: 5506, Warm: true, Launch: randomRows("gather_rows", 2048, 8)},
		Point{Name: "scatter_rows_8_by_1_h100", Kind: Scattered, Model: "h100", PublishedNS: 18461, Warm: true, Launch: randomRows("scatter_rows", 8, 1)},
		Point{Name: "scatter_rows_2048_by_8_h100", Kind: Scattered, Model: "h100", PublishedNS: 5158, Warm: true, Launch: randomRows("scatter_rows", 2048, 8)},
		Point{Name: "walk_table_512_h100", Kind: Latency, Model: "h100", PublishedNS: 19712, Warm: true, Launch: launch("walk_table", plan.Cover(8<<10, 128), array(32<<10), array(512<<20), i32(128<<20), i32(32))},
		Point{Name: "constant_lookups_8_h100", Kind: OnChip, Model: "h100", PublishedNS: 19377, Warm: true, Launch: launch("constant_lookups", plan.Cover(128<<10, 256), array(512<<10), i32(8), i32(64))},
		Point{Name: "softmax_2048_h100", Kind: Mixed, Model: "h100", PublishedNS: 10278, Warm: true, Launch: launch("softmax_rows", plan.Cover(512<<10, 256), array(16<<20), array(16<<20), i32(2<<10))},
		Point{Name: "heat_256_h100", Kind: Short, Model: "h100", PublishedNS: 2390, Warm: true, Launch: launch("heat_step", squares(256, 16, dim(16, 16)), array(512<<10), array(512<<10), i32(256))},
		Point{Name: "heat_2048_h100", Kind: Bandwidth, Model: "h100", PublishedNS: 28626, Warm: true, Launch: launch("heat_step", squares(2048, 16, dim(16, 16)), array(32<<20), array(32<<20), i32(2<<10))},
		Point{Name: "warpgroup_1_stages_2048_h100", Kind: Tensor, Model: "h100", PublishedNS: 53654, Warm: true, Launch: warpgroupProduct(2048, 1)},
		Point{Name: "warpgroup_2_stages_2048_h100", Kind: Tensor, Model: "h100", PublishedNS: 36262, Warm: true, Launch: warpgroupProduct(2048, 2)},
		Point{Name: "attention_512_by_2_h100", Kind: Tensor, Model: "h100", PublishedNS: 20416, Warm: true, Launch: attention(512, 2)},
		Point{Name: "attention_2048_by_2_h100", Kind: Tensor, Model: "h100", PublishedNS: 60126, Warm: true, Launch: attention(2048, 2)},
	)
	return slices.Concat(fitted, heldOut)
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
