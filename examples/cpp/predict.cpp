// Prints the label and the confidence of each frame: ./predict ensemble.onnx FRAME.ppm...
// A frame is upright sRGB pixels of any size, as from a camera. The export resizes them itself.
#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "Usage: predict ensemble.onnx FRAME.ppm...\n";
    return 2;
  }
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  Ort::Env environment;
  Ort::Session session(environment, argv[1], Ort::SessionOptions());
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const char* input_names[] = {"images"};
  const char* output_names[] = {"label", "confidence"};

  for (int index = 2; index < argc; ++index) {
    std::ifstream file(argv[index], std::ios::binary);
    std::string format;
    int64_t width = 0, height = 0, white = 0;
    file >> format >> width >> height >> white;
    std::vector<uint8_t> pixels(width > 0 && height > 0 ? width * height * 3 : 0);
    file.ignore().read(reinterpret_cast<char*>(pixels.data()), pixels.size());
    if (!file || format != "P6" || white != 255) {
      std::cerr << argv[index] << " is not an 8-bit binary PPM file.\n";
      return 1;
    }

    const int64_t shape[] = {1, height, width, 3};
    const auto images = Ort::Value::CreateTensor<uint8_t>(memory, pixels.data(), pixels.size(), shape, 4);
    const auto outputs = session.Run(Ort::RunOptions(), input_names, &images, 1, output_names, 2);
    std::cout << outputs[0].GetStringTensorElement(0) << '\t' << *outputs[1].GetTensorData<float>() << '\n';
  }
}
