package main

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	rows = 128 // points; a power of two
	arms = 3
	rate = 0.2
)

// widths gives the size of the input, of each hidden layer and of the output.
var widths = []int{2, 16, 16, arms}

// A problem is the data and the first weights, laid out as network.cu says.
type problem struct {
	points  []float32
	labels  []int32
	weights [][]float32
}

func newProblem() (p problem) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range rows {
		radius, arm := float64(i+1)/rows, i%arms
		sin, cos := math.Sincos(2*math.Pi*float64(arm)/arms + 4*radius + 0.15*random.NormFloat64())
		p.points, p.labels = append(p.points, float32(radius*cos), float32(radius*sin)), append(p.labels, int32(arm))
	}
	for i, inputs := range widths[:len(widths)-1] {
		w := make([]float32, (inputs+1)*widths[i+1])
		for j := range w {
			w[j] = float32(random.NormFloat64() / math.Sqrt(float64(inputs)))
		}
		p.weights = append(p.weights, w)
	}
	return p
}

func widen(values []float32) (wide []float64) {
	for _, v := range values {
		wide = append(wide, float64(v))
	}
	return wide
}

// trainInGo returns the loss at each step. It goes point by point, in float64, and shares no code with the kernels.
func trainInGo(p problem, steps int) []float64 {
	var weights [][]float64
	for _, w := range p.weights {
		weights = append(weights, widen(w))
	}
	losses := make([]float64, steps)
	for step := range losses {
		next := make([][]float64, len(weights))
		for i, w := range weights {
			next[i] = slices.Clone(w)
		}
		for row, label := range p.labels {
			losses[step] += learn(weights, next, widen(p.points[row*widths[0]:][:widths[0]]), int(label)) / rows
		}
		weights = next
	}
	return losses
}

// learn returns one point's loss under weights, and moves next down its gradient.
func learn(weights, next [][]float64, point []float64, label int) float64 {
	values := [][]float64{point}
	for i, w := range weights {
		values[i] = append(values[i], 1) // for the bias
		y := make([]float64, widths[i+1])
		for j, weight := range w {
			y[j%len(y)] += values[i][j/len(y)] * weight
		}
		for j := 0; j < len(y) && i+1 < len(weights); j++ {
			y[j] = math.Tanh(y[j])
		}
		values = append(values, y)
	}
	logits, total := values[len(weights)], 0.0
	for _, z := range logits {
		total += math.Exp(z)
	}
	var gradient []float64
	for _, z := range logits {
		gradient = append(gradient, math.Exp(z)/total)
	}
	gradient[label]--
	for i, w := range slices.Backward(weights) {
		earlier := make([]float64, len(values[i]))
		for j, weight := range w {
			x, dy := values[i][j/len(gradient)], gradient[j%len(gradient)]
			next[i][j] -= rate / rows * x * dy
			earlier[j/len(gradient)] += weight * dy * (1 - x*x)
		}
		gradient = earlier[:widths[i]]
	}
	return math.Log(total) - logits[label]
}
