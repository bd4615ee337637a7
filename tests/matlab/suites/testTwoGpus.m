function tests = testTwoGpus()
    % TESTTWOGPUS Two simulated GPUs with no peer access, and a process on each.

    tests = localfunctions;
end

function aSumGathersFromBothGpus()
    worker = Process({'gpuDevice(2);'
                      'gpuferry.exportArray(gpuArray(magic(600)), ''Name'', ''far'');'});
    expectSuccess(worker);
    gpuferry.exportArray(gpuArray(ones(600)), 'Name', 'near');
    gpus = gpuferry.devices;
    exports = gpuferry.list;
    assert(isequal({exports.place}, {gpus([2 1]).uuid}));

    expectError('noRoute', 'peer', @() gpuferry.importArray('far', 'Route', 'peer'));
    A = magic(600);
    expectArray(gpuferry.importArray('far', 'Slice', [7 9]), A(:, 7:9));
    expectRoutes('staged');
    expectArray(gpuferry.sum({'near', 'far'}, 'Release', true), magic(600) + 1);
    expectRoutes('mapped', 'staged');
    assert(isequal(gpusWithContexts(worker), 1));
end

function aResultLandsOnTheSelectedGpu()
    gpuferry.exportArray(gpuArray(magic(600)), 'Name', 'n');
    gpuferry.exportArray(gpuArray([]), 'Name', 'empty');
    reader = Process({'gpuDevice(2);'
                      'expectArray(gpuferry.importArray(''n'', ''Release'', true), magic(600));'
                      'expectRoutes(''staged'');'
                      'expectArray(gpuferry.importArray(''empty'', ''Release'', true), []);'});
    expectSuccess(reader);
    assert(isequal(gpusWithContexts(reader), 1));
end

function processesMayNumberTheGpusDifferently()
    gpuferry.exportArray(gpuArray(magic(600)), 'Name', 'n');
    reader = Process({'expectArray(gpuferry.importArray(''n''), magic(600));'
                      'expectRoutes(''staged'');'
                      'gpuDevice(2);'
                      'expectArray(gpuferry.importArray(''n'', ''Release'', true), magic(600));'
                      'expectRoutes(''mapped'');'}, 'CUDA_VISIBLE_DEVICES=1,0');
    expectSuccess(reader);
end

function withPeerAccessTheReadIsDirect()
    machine = 'GPUFERRY_SIM_PEER=all GPUFERRY_SPACE=$GPUFERRY_SPACE-peer';
    child = Process({'ticket = gpuferry.exportArray(gpuArray(magic(600)), ...'
                     '                              ''Lifetime'', ''process'');'
                     'gpuDevice(2);'
                     'expectArray(gpuferry.importArray(ticket), magic(600));'
                     'expectRoutes(''peer'');'
                     'A = magic(600);'
                     'expectArray(gpuferry.importArray(ticket, ''Slice'', [7 9]), A(:, 7:9));'
                     'expectRoutes(''peer'');'}, machine);
    expectSuccess(child);
end

function aTreeReachesAnotherGpuByEitherRoute()
    make = 'tree = @(k) struct(''a'', {place(k * magic(600)), ''x''}, ''b'', {k, place(k * 1i)});';
    for each = {'none', 'staged'; 'all', 'peer'}'
        machine = sprintf('GPUFERRY_SIM_PEER=%s GPUFERRY_SPACE=$GPUFERRY_SPACE-%s', each{:});
        child = Process({make
                         'key = gpuferry.exportArray(tree(1), ''Lifetime'', ''process'');'
                         'gpuDevice(2);'
                         'expectTree(gpuferry.importArray(key), tree(1));'
                         ['expectRoutes(''' each{2} ''', ''host'');']
                         'expectTree(gpuferry.sum({key, key}, ''Weights'', [1 2]), tree(3));'
                         'box = gpuferry.importArray(key, ''Path'', {1, ''a''}, ''Part'', {2, 3});'
                         'A = magic(600); expectArray(box, A(2, 3));'}, machine);
        expectSuccess(child);
    end
end

function aProcessWithNoGpuGetsATreeOnTheHost()
    gpuferry.exportArray({gpuArray(magic(600)), gpuArray(speye(2))}, 'Name', 'n');
    reader = Process({'tree = gpuferry.importArray(''n'', ''Release'', true);'
                      'expectTree(tree, {magic(600), speye(2)});'}, 'CUDA_VISIBLE_DEVICES=');
    expectSuccess(reader);
end

function hostArraysNeverStartCuda()
    child = Process({'gpuferry.sum(gpuferry.exportArray(magic(3)), ''Release'', true);'
                     'assert(isempty(strfind(fileread(''/proc/self/maps''), ''libcuda'')));'});
    expectSuccess(child);
end
