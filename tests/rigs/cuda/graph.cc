// Graphs. A replay runs each branch on a queue of its own, so branches really overlap.
#include "driver.h"

#include <algorithm>
#include <map>

namespace {

struct Step {
  Node node;
  size_t branch; // 0 is the stream that the graph is launched on
  std::vector<size_t> after;
};

struct Program {
  std::vector<Step> steps;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct Executable {
  std::shared_ptr<const Program> program;
  std::deque<Queue> side_queues;
  SharedMarker last_replay;
};

// Puts the nodes in an order that they can run in. Gives the number of branches, or 0 on a cycle.
size_t schedule(const Graph& graph, std::vector<Step>& steps) {
  std::map<const Node*, size_t> placed;
  std::vector<const Node*> branch_ends;
  const auto is_placed = [&](const Node* node) { return placed.count(node) > 0; };
  for (size_t before = ~size_t(0); before != steps.size();) {
    before = steps.size();
    for (const Node& node : graph.nodes) {
      if (is_placed(&node) || !std::ranges::all_of(node.dependencies, is_placed)) continue;
      const size_t branch =
          std::ranges::find_first_of(branch_ends, node.dependencies) - branch_ends.begin();
      branch_ends.resize(std::max(branch_ends.size(), branch + 1));
      branch_ends[branch] = &node;
      Step step{node, branch, {}};
      for (const Node* dependency : node.dependencies) step.after.push_back(placed[dependency]);
      placed[&node] = steps.size();
      steps.push_back(std::move(step));
    }
  }
  return steps.size() == graph.nodes.size() ? std::max<size_t>(branch_ends.size(), 1) : 0;
}

} // namespace

EXPORT Result cuGraphAddEventRecordNode(Node** node, Graph* graph, Node** dependencies,
                                        size_t count, Event* event) {
  const std::lock_guard lock(driver_mutex);
  *node =
      &graph->nodes.emplace_back(Node{{}, event->self, {}, {dependencies, dependencies + count}});
  return kSuccess;
}

EXPORT Result cuGraphAddDependencies(Graph*, Node** from, Node** to, size_t count) {
  const std::lock_guard lock(driver_mutex);
  for (size_t i = 0; i < count; i++) {
    if (std::ranges::count(to[i]->dependencies, from[i]) > 0) return kInvalidValue;
    to[i]->dependencies.push_back(from[i]);
  }
  return kSuccess;
}

EXPORT Result cuGraphRemoveDependencies(Graph*, Node** from, Node** to, size_t count) {
  const std::lock_guard lock(driver_mutex);
  for (size_t i = 0; i < count; i++)
    if (std::erase(to[i]->dependencies, from[i]) == 0) return kInvalidValue;
  return kSuccess;
}

EXPORT Result cuUserObjectCreate(std::shared_ptr<void>** object, void* data, void (*destroy)(void*),
                                 unsigned references, unsigned) {
  if (references != 1) machine::fail("the stand-in makes user objects with one reference only");
  *object = new std::shared_ptr<void>(data, destroy);
  return kSuccess;
}

EXPORT Result cuGraphRetainUserObject(Graph* graph, std::shared_ptr<void>* object, unsigned,
                                      unsigned move) {
  const std::lock_guard lock(driver_mutex);
  graph->user_objects.push_back(*object);
  if (move) delete object;
  return kSuccess;
}

EXPORT Result cuGraphInstantiateWithFlags(Executable** executable, Graph* graph, uint64_t) {
  const auto program = std::make_shared<Program>(Program{{}, graph->user_objects});
  const size_t branches = schedule(*graph, program->steps);
  if (branches == 0) return kInvalidValue;
  *executable = new Executable{program, std::deque<Queue>(branches - 1), nullptr};
  return kSuccess;
}

EXPORT Result cuGraphUpload(Executable*, Stream*) { return kSuccess; }

EXPORT Result cuGraphLaunch(Executable* executable, Stream* handle) {
  if (current_device() < 0) return kInvalidContext;
  const std::lock_guard no_freeing(launch_gate(current_device()));
  const std::lock_guard lock(driver_mutex);
  Stream* stream = resolve(handle);
  if (!stream) return kInvalidHandle;
  if (stream->capture) return kCaptureUnsupported;
  stream->queue.wait_for(executable->last_replay);
  for (Queue& side : executable->side_queues) side.wait_for(stream->queue.mark());

  std::vector<SharedMarker> done;
  for (const Step& step : executable->program->steps) {
    Queue& queue = step.branch == 0 ? stream->queue : executable->side_queues[step.branch - 1];
    for (const size_t earlier : step.after) queue.wait_for(done[earlier]);
    if (step.node.waits_for) queue.wait_for(step.node.waits_for->marker);
    if (step.node.task) queue.push([&step] { step.node.task(); });
    done.push_back(queue.mark());
    if (step.node.records) {
      step.node.records->marker = done.back();
      step.node.records->capture = nullptr;
    }
  }

  for (Queue& side : executable->side_queues) stream->queue.wait_for(side.mark());
  // The steps and the user objects last until here, even if the executable is destroyed.
  stream->queue.push([program = executable->program] {});
  executable->last_replay = stream->queue.mark();
  return kSuccess;
}

EXPORT Result cuGraphDestroy(Graph* graph) {
  delete graph;
  return kSuccess;
}

EXPORT Result cuGraphExecDestroy(Executable* executable) {
  delete executable;
  return kSuccess;
}
