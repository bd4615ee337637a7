function tests = testBenchTrees()
    % TESTBENCHTREES A struct of 100 gpuArrays against 100 exports. See testBench.

    tests = localfunctions;
end

function aStructAgainstAnExportForEachField()
    skipUnless(onGpu() && hasStandIn(), 'it needs the mxGPU stand-in');
    restore = withoutGarbage(); %#ok<NASGU>
    mxgpu('pool', 512);
    shrink = onCleanup(@() mxgpu('pool', 1));
    if strcmp(getenv('GPUFERRY_TEST_BACKEND'), 'gpu')
        benchTree(64, 20, true);
        benchTree(512, 20, true);
    else
        benchTree(4, 1, false);
    end
end
