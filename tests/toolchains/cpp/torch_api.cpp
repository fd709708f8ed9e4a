// Uses each part of the stand-in. The tests build it with the stand-in and with torch's headers, and compare.
#include <torch/extension.h>

torch::Tensor axpy(torch::Tensor x, const at::Tensor& y, double factor) {
  TORCH_CHECK(x.sizes() == y.sizes(), "sizes differ: ", x.size(0), " and ", y.size(-1));
  TORCH_CHECK(x.is_contiguous() && !x.is_cuda());
  auto out = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "axpy", [&] {
    const scalar_t *a = x.data_ptr<scalar_t>(), *b = y.const_data_ptr<scalar_t>();
    scalar_t* to = out.mutable_data_ptr<scalar_t>();
    for (int64_t i = 0; i < x.numel(); i++) to[i] = factor * a[i] + b[i];
  });
  return out;
}

std::vector<torch::Tensor> made(const torch::Tensor& x, int rows) {
  const auto bytes = torch::TensorOptions().dtype(torch::kUInt8).device(x.device());
  static int16_t kept[] = {1, 2, 3, 4, 5, 6};
  return {
      torch::zeros({rows, 2}, bytes),
      torch::ones(rows, torch::dtype(torch::kBFloat16).device(torch::kCPU)),
      torch::full({2}, 7, x.options()),
      torch::full({2}, 7),
      torch::zeros({}, at::kLong),
      torch::ones_like(x, torch::kInt32),
      torch::empty_strided({2, 3}, {1, 2}, x.options()).fill_(1.5),
      torch::from_blob(kept, {2, 3}, torch::kInt16),
      torch::from_blob(kept, {2, 2}, {1, 3}, torch::kInt16),
      torch::cat({x, x.new_zeros({3})}),
      torch::empty(x.sizes(), x.dtype()).copy_(x).to(torch::kFloat16),
  };
}

std::vector<torch::Tensor> views(torch::Tensor x) {
  const auto grid = x.view({2, 3, -1});
  return {grid.permute({2, 0, 1}), grid.transpose(0, 2).contiguous(), grid.slice(-1, 1), grid.slice(1, 0, 3, 2),
          grid.narrow(1, 1, 2),    grid[1].t(),                       grid.flatten(1),   grid.reshape({-1}),
          x.view(torch::kInt32),   x.unsqueeze(0).squeeze(),          grid.sum({0, 2}),  x.sum(),
          x.view({12}),            grid.sum(1, true)};
}

std::tuple<int64_t, int64_t, size_t, bool, std::string, float> facts(torch::Tensor x, std::optional<torch::Tensor> y) {
  return {x.dim(), x.stride(0), x.nbytes(), y.has_value(), x.dtype() == torch::kFloat32 ? "f32" : "other",
          x.sum().item<float>()};
}

void add_to(const at::Tensor& x, at::Tensor& out, int64_t times) {
  for (int64_t i = 0; i < x.numel(); i++) out.data_ptr<float>()[i] += times * x.data_ptr<float>()[i];
}

at::Tensor scaled(const at::Tensor& x, double factor) { return axpy(x, at::zeros_like(x), factor); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.doc() = "a module";
  m.def("axpy", &axpy, "a docstring", py::arg("x"), py::arg("y"), py::arg("factor") = 2.0);
  m.def("made", torch::wrap_pybind_function(made));
  m.def("views", views);
  m.def("facts", &facts);
  m.def("twice", [](int value) { return 2 * value; });
  m.def("twice", [](std::string text) { return text + text; });
  m.def("address", [](uintptr_t address) { return address; });
  m.def("sizes", [](torch::Tensor x) {
    const int64_t* strides = x.strides().data();
    std::vector<int64_t> all(x.sizes().begin(), x.sizes().end());
    static torch::Tensor workspace;
    all.insert(all.end(), {strides[0], workspace.numel(), workspace.defined()});
    return all;
  });
  m.def("throws", [] { throw std::runtime_error("thrown"); });
  m.def("catches", [](torch::Tensor x) {
    try {
      return x.size(5);
    } catch (const std::exception&) {
      return int64_t(-1);
    }
  });
}

TORCH_LIBRARY(NAMESPACE, m) {
  m.def("add_to(Tensor x, Tensor(a!) out, int times=3) -> ()");
  m.def("scaled", TORCH_FN(scaled));
}
TORCH_LIBRARY_IMPL(NAMESPACE, CPU, m) { m.impl("add_to", &add_to); }
