package jit

// load permutes whole vectors where a piece's lanes read close together, which covers
// contiguous, broadcast and most tiled accesses, and gathers from the first piece that does not.
func (a accessor) load() {
	const distanceVec = t4
	if a.apart {
		a.gatherFrom(0)
		return
	}
	end := new(label)
	gatherFrom := make([]label, a.pieces())
	for piece := range a.pieces() {
		done := new(label)
		a.takeLanes(a.pieceMask(piece))
		a.jump(zero, done)
		a.firstOfLanes(laneReg, t1)
		a.move(distanceVec, a.low(piece))
		a.vector(vpsubd, distanceVec, distanceVec, t1.op())
		a.testPiece(distanceVec, a.far(), piece, lanesReg)
		if a.avx512() {
			a.seldom(nonZero, done, func() { a.loadHalves(piece, &gatherFrom[piece]) })
		} else {
			a.jump(nonZero, &gatherFrom[piece])
		}
		a.shift(logicalRight, t3, distanceVec, 2)
		for word := range a.words() {
			a.permuteNear(t1, t3, atIndex(hostReg, laneReg, 0, int32(4*word)), a.nearBytes())
			a.extend(t1, distanceVec, a.size, a.signed)
			a.store(a.data(word, piece), t1)
		}
		a.bind(done)
	}
	a.bind(end)
	a.cold = append(a.cold, func() {
		for piece := range a.pieces() {
			a.bind(&gatherFrom[piece])
			a.gatherFrom(piece)
			a.jump(always, end)
		}
	})
}

// nearBytes is how far from its first lane a piece may read, and still be one permutation.
func (a *assembler) nearBytes() int {
	if a.avx512() {
		return 2 * a.pieceBytes()
	}
	return a.pieceBytes()
}

// far has the bits that a near lane's distance lacks. A run of bytes need not be aligned as its words are.
func (a accessor) far() operand { return a.splat(^uint32(a.nearBytes() - min(a.size, 4))) }

// firstOfLanes gives the place of the first lane in lanesReg, and its address in all of a vector.
func (a accessor) firstOfLanes(place, address reg) {
	a.scalar(tzcnt32, place, lanesReg.op())
	a.vector(vpbroadcastd, address, 0, atIndex(lowRowReg, place, 2, 0))
	a.scalar(load32, place, atIndex(lowRowReg, place, 2, 0))
	a.scalar(add32, place, rebaseReg.op())
}

// permuteNear gives each lane the word that it names, among one or two vectors of memory.
func (a *assembler) permuteNear(dst, index reg, from operand, bytes int) {
	if bytes == a.pieceBytes() {
		a.vector(vpermd, dst, index, from)
		return
	}
	a.move(dst, from)
	a.vector(vpermt2d, dst, index, a.piece(from, 1))
}

// loadHalves serves a piece whose halves each read close together, as with a small stride or a block eight wide.
func (a accessor) loadHalves(piece int, fail *label) {
	const distanceVec, indexVec, lower, upper = t4, t3, 0x00ff, 0xff00
	places := [...]reg{laneReg, lanesReg}
	for half, t := range []reg{t1, t2} {
		// An idle half borrows the first lane of the access.
		a.takeLanes(lower << (8 * half) << (piece * a.pieceLanes()))
		a.scalar(cmovz32, lanesReg, rax.op())
		a.firstOfLanes(places[half], t)
	}
	a.conditionFrom(a.constant(upper), 0)
	a.blend(t1, t1, t2.op(), 0)
	a.move(distanceVec, a.low(piece))
	a.vector(vpsubd, distanceVec, distanceVec, t1.op())
	a.vector(vptestmd, k0, distanceVec, a.far())
	a.vex(kmovwLoad, 0, k1, 0, lanesField.plus(2*piece))
	a.vex(ktestw, 0, k0, 0, k1.op())
	a.jump(nonZero, fail)
	a.conditionFrom(a.constant(upper), 0)
	a.shift(logicalRight, indexVec, distanceVec, 2)
	for word := range a.words() {
		for half, t := range []reg{t1, t2} {
			a.permuteNear(t, indexVec, atIndex(hostReg, places[half], 0, int32(4*word)), a.nearBytes())
		}
		a.blend(t1, t1, t2.op(), 0)
		a.extend(t1, distanceVec, a.size, a.signed)
		a.store(a.data(word, piece), t1)
	}
}

// extend takes out of x the byte or half that lies at each lane's distance, modulo 4. It uses t2.
func (a *assembler) extend(x, distances reg, size int, signed bool) {
	if size >= 4 {
		return
	}
	// Shift it to the top, by 8 * (4 - size - distance%4), and down again.
	a.vector(vpandn, t2, distances, a.splat(uint32(4-size)))
	a.shift(left, t2, t2, 3)
	a.vector(vpsllvd, x, x, t2.op())
	a.lower(x, size, signed)
}

// extendAt is extend at one distance for all lanes.
func (a *assembler) extendAt(x reg, distance, size int, signed bool) {
	if size < 4 {
		a.shift(left, x, x, uint32(8*(4-size-distance%4)))
		a.lower(x, size, signed)
	}
}

// lower brings the top bytes of x down.
func (a *assembler) lower(x reg, size int, signed bool) {
	how := logicalRight
	if signed {
		how = arithmeticRight
	}
	a.shift(how, x, x, uint32(32-8*size))
}

// gatherFrom reads for each lane in turn, starting at a piece. An idle lane reads the start of the window.
func (a accessor) gatherFrom(first int) {
	a.spread(rebaseVec, rebaseReg)
	a.vector(vpxor, t2, t2, t2.op())
	for piece := first; piece < a.pieces(); piece++ {
		a.offsets(t3, piece)
		a.conditionFrom(lanesField, piece)
		a.blend(t3, t2, t3.op(), 0)
		a.store(a.piece(offsetsRow, piece), t3)
	}
	element := func(lane int) operand {
		a.scalar(load32, laneReg, offsetsRow.plus(4*lane))
		return atIndex(hostReg, laneReg, 0, 0)
	}
	for piece := first; piece < a.pieces(); piece++ {
		if a.size > 4 {
			a.transpose(piece, element)
			continue
		}
		a.readEach(t4, func(i int) operand { return element(piece*a.pieceLanes() + i) })
		a.extendAt(t4, 0, a.size, a.signed)
		a.store(a.data(0, piece), t4)
	}
}

// readEach reads a word for each lane of a piece, which is quicker than the host's gather. It uses t0 to t3.
func (a *assembler) readEach(dst reg, word func(i int) operand) {
	for i := range a.pieceLanes() {
		from, quad := word(i), t0+reg(i/4)
		if i%4 == 0 {
			a.vex(vmovdIn, 0, quad, 0, from)
		} else {
			a.vex(vpinsrd, 0, quad, quad, from, byte(i%4))
		}
	}
	a.vector(vinsert128, dst, t0, t1.op(), 1)
	for quad := 2; quad < a.pieceLanes()/4; quad++ {
		a.vector(vinsert128, dst, dst, (t0 + reg(quad)).op(), byte(quad))
	}
}

// transpose reads 16 bytes for each lane of a piece, and sorts their words into the data rows.
// It uses all the free vector registers.
func (a accessor) transpose(piece int, element func(lane int) operand) {
	for i := range a.pieceLanes() {
		from, into := element(piece*a.pieceLanes()+i), t0+reg(i%4)
		if i < 4 {
			a.vex(vload, 0, into, 0, from)
		} else {
			a.vector(vinsert128, into, into, from, byte(i/4))
		}
	}
	const lowPairs, highPairs = 0b01_00_01_00, 0b11_10_11_10
	a.vector(vpunpckldq, t4, t0, t1.op())
	a.vector(vpunpckldq, t5, t2, t3.op())
	if a.words() > 2 {
		a.vector(vpunpckhdq, t1, t0, t1.op())
		a.vector(vpunpckhdq, t3, t2, t3.op())
	}
	for word := range a.words() {
		zipped := [...][2]reg{{t4, t5}, {t1, t3}}[word/2]
		a.vector(vshufps, t0, zipped[0], zipped[1].op(), [...]byte{lowPairs, highPairs}[word%2])
		a.store(a.data(word, piece), t0)
	}
}
